"""Posteriors, alignments and lattices."""
