"""The archives in tests/samples, which Kaldi wrote; make-samples.sh there remakes them."""

from pathlib import Path

from egsflow.kaldi.egs.record_runs import read_runs
from egsflow.kaldi.io.specifiers import parse_rspecifier

SAMPLES = Path(__file__).parents[1] / "samples"
ALL = sorted(path.name.removesuffix(".txt.ark") for path in SAMPLES.glob("*.txt.ark"))
OPAQUE = ["chain", "chain_e2e", "chain_merged", "nnet2_disc"]
TYPED = [name for name in ALL if name not in OPAQUE]
DISCRIMINATIVE = ["nnet3_disc", "nnet3_disc_merged"]
FRAME_LEVEL = [name for name in TYPED if name not in DISCRIMINATIVE]


def binary(name):
    return SAMPLES / f"{name}.ark"


def text(name):
    return SAMPLES / f"{name}.txt.ark"


def kaldi_copier(name):
    if name.startswith("nnet2"):
        return "nnet-copy-egs-discriminative" if "disc" in name else "nnet-copy-egs"
    if name.startswith("chain"):
        return "nnet3-chain-copy-egs"
    return "nnet3-discriminative-copy-egs" if "disc" in name else "nnet3-copy-egs"


def records_in(rspecifier):
    rspecifier = rspecifier if isinstance(rspecifier, str) else f"ark:{rspecifier}"
    return [each for block in read_runs(parse_rspecifier(rspecifier)) for each in block.records]


def keys_in(rspecifier):
    return [record.split()[0].decode() for record in records_in(rspecifier)]


def write_numbered(path, count):
    """One sample example under the keys 0, 1, 2, ..."""
    body = records_in(binary("nnet2_simple"))[0].partition(b" ")[2]
    Path(path).write_bytes(b"".join(b"%d %b" % (number, body) for number in range(count)))
