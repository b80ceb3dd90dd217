"""The public names, for editors and type checkers. At run time, each is loaded on its own."""

from egsflow.audio.augment.policy import Augment as Augment
from egsflow.features.front_end import FrontEnd as FrontEnd
from egsflow.kaldi.egs.discriminative import DiscriminativeExample as DiscriminativeExample
from egsflow.kaldi.egs.discriminative import DiscriminativeOutput as DiscriminativeOutput
from egsflow.kaldi.egs.examples import read_egs as read_egs
from egsflow.kaldi.egs.examples import write_egs as write_egs
from egsflow.kaldi.egs.nnet2 import Nnet2Example as Nnet2Example
from egsflow.kaldi.egs.nnet3 import Nnet3Example as Nnet3Example
from egsflow.kaldi.egs.nnet3 import NnetIo as NnetIo
from egsflow.kaldi.labels.lattices import Lattice as Lattice
from egsflow.kaldi.matrix.compression import CompressedMatrix as CompressedMatrix
from egsflow.kaldi.matrix.formats import SparseMatrix as SparseMatrix
from egsflow.minibatch.batch import Batch as Batch
from egsflow.minibatch.block_arrays import Lengths as Lengths
from egsflow.minibatch.block_arrays import Share as Share
from egsflow.minibatch.iterator import Minibatches as Minibatches
from egsflow.minibatch.source import Block as Block
from egsflow.minibatch.source import Examples as Examples
from egsflow.minibatch.source import Source as Source
from egsflow.minibatch.sources.audio_source import AudioSource as AudioSource
from egsflow.minibatch.sources.chunk_source import ChunkSource as ChunkSource
from egsflow.minibatch.sources.corpus_source import CorpusSource as CorpusSource
from egsflow.minibatch.sources.frame_source import FrameSource as FrameSource
from egsflow.minibatch.sources.utterance_source import UtteranceSource as UtteranceSource
from egsflow.tools.randomizer import FrameRandomizer as FrameRandomizer
