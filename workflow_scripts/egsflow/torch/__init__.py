"""Minibatches for PyTorch. This package needs the `torch` extra."""

from egsflow.torch.dataset import MinibatchDataset

__all__ = ["MinibatchDataset"]
