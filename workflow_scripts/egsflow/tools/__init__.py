"""Kaldi's egs programs."""
