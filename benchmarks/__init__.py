"""Speed and memory, measured. See docs/performance.md."""
