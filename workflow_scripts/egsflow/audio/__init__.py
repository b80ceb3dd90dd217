"""Recordings: where they are listed, and their samples."""
