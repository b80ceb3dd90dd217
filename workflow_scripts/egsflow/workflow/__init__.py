"""What the Snakefile and its jobs call."""
