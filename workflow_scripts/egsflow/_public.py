"""Where the public names come from."""

from egsflow.kaldi.compression import CompressedMatrix as CompressedMatrix
from egsflow.kaldi.discriminative import DiscriminativeExample as DiscriminativeExample
from egsflow.kaldi.discriminative import DiscriminativeOutput as DiscriminativeOutput
from egsflow.kaldi.examples import read_egs as read_egs
from egsflow.kaldi.examples import write_egs as write_egs
from egsflow.kaldi.lattices import Lattice as Lattice
from egsflow.kaldi.matrices import SparseMatrix as SparseMatrix
from egsflow.kaldi.nnet2 import Nnet2Example as Nnet2Example
from egsflow.kaldi.nnet3 import Nnet3Example as Nnet3Example
from egsflow.kaldi.nnet3 import NnetIo as NnetIo
from egsflow.tools.randomizer import FrameRandomizer as FrameRandomizer
