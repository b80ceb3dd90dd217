"""Kaldi training examples: make them, rearrange them and feed them to a trainer.

To train, give a source such as `AudioSource` or `CorpusSource` to `Minibatches`, or to
`egsflow.torch.MinibatchDataset`. `read_egs` and `write_egs` read and write Kaldi's archives.

The names in `__all__`, and `egsflow.torch`, are public. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING

from egsflow.errors import EgsflowError

if TYPE_CHECKING:
    from egsflow._public import *  # noqa: F403

__all__ = [
    "AudioSource",
    "Augment",
    "Batch",
    "Block",
    "ChunkSource",
    "CompressedMatrix",
    "CorpusSource",
    "DiscriminativeExample",
    "DiscriminativeOutput",
    "EgsflowError",
    "Examples",
    "FrameRandomizer",
    "FrameSource",
    "FrontEnd",
    "Lattice",
    "Lengths",
    "Minibatches",
    "Nnet2Example",
    "Nnet3Example",
    "NnetIo",
    "Share",
    "Source",
    "SparseMatrix",
    "UtteranceSource",
    "read_egs",
    "write_egs",
]


def __getattr__(name: str) -> object:
    """Every job imports this package, so the public names load only when one is used."""
    if name == "torch":
        return importlib.import_module("egsflow.torch")
    if name not in __all__:
        raise AttributeError(f"module 'egsflow' has no attribute {name!r}")
    return getattr(importlib.import_module("egsflow._public"), name)


def __dir__() -> list[str]:
    return __all__
