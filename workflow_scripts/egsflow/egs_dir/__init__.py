"""The archives of an egs directory: writing them, and knowing what state they are in."""
