"""A run: its lock, what is stale, and its jobs. Each stage has a folder with a `steps.py`."""
