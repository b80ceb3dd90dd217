"""Matrices in every stored form."""
