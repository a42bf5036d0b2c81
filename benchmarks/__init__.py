"""Our code against what a competent user would write or install. See docs/performance.md."""
