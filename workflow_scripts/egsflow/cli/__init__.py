"""The `egsflow` command: argument parsing only."""
