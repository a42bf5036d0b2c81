"""Our code against what a competent user would write or install. See docs/performance.md."""

import os

# The peers load their models themselves, and on a GPU would fetch code from the hub and run it.
os.environ["USE_HUB_KERNELS"] = "NO"
