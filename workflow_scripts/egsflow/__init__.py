"""Kaldi training examples: make them, rearrange them and feed them to a trainer."""

from egsflow.errors import EgsflowError

__all__ = ["EgsflowError"]
