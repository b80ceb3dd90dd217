"""Tokens, file names, specifiers and tables."""
