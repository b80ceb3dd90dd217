"""Minibatches and embeddings for PyTorch. This package needs the `torch` extra."""

from egsflow.torch.dataset import MinibatchDataset
from egsflow.torch.embedding import embed

__all__ = ["MinibatchDataset", "embed"]
