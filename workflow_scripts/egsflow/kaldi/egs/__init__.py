"""Examples of every kind."""
