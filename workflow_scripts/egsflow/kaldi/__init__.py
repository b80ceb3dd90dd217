"""Kaldi's formats: bytes to arrays and back."""
