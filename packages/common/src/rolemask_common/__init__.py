"""What the two rolemask programs share. Nothing here is public API."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
