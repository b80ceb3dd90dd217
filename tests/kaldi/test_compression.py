from pathlib import Path

import kaldiio
import numpy as np
import pytest

from egsflow import EgsflowError
from egsflow.kaldi.matrix import compression
from egsflow.kaldi.matrix.features import read_feature_table
from egsflow.kaldi.matrix.formats import matrix_bytes
from support.corpora import CM, CM2, CM3
from support.running import run


def awkward_matrices():
    random = np.random.default_rng(0)
    matrices = {}
    for rows in [*range(1, 14), 15, 16, 17, 19, 31, 32, 33, 100, 144, 311]:
        noise = random.normal(size=(rows, 5))
        kinds = {
            "plain": noise * 20,
            "constant": np.full((rows, 5), -7.25),
            "zero": np.zeros((rows, 5)),
            "constant_column": noise * [1, 0, 1, 0, 1] + [0, 3, 0, 99, 0],
            "few_values": np.round(noise),
            "far_from_zero": 1e6 + noise * [1, 0.1, 10, 0, 0.01],
            "outlier": noise * np.where(random.random((rows, 5)) < 0.02, 1e6, 1),
            "tiny": noise * 1e-30,
            "wide": random.normal(size=(rows, 6 + rows % 17)),
        }
        kinds |= {f"{kind}_tiled": np.tile(values, 7) for kind, values in kinds.items()}
        kinds |= {"narrow": noise[:, :1], "huge": np.tile(noise, 4) * 1e33}
        matrices |= {f"{kind}{rows}": values.astype("f4") for kind, values in kinds.items()}
    return matrices


def stored(path):
    return {key.decode(): matrix for key, matrix in read_feature_table(f"ark:{path}")}


def archive_bytes(matrices):
    return b"".join(f"{key} \0B".encode() + matrix_bytes(each) for key, each in matrices.items())


@pytest.mark.kaldi
def test_compression_gives_kaldis_bytes():
    matrices = awkward_matrices()
    kaldiio.save_ark("plain.ark", matrices)
    run("copy-feats", "--compress=true", "ark:plain.ark", "ark:kaldi.ark")
    ours = {key: compression.compress(values) for key, values in matrices.items()}
    assert archive_bytes(ours) == Path("kaldi.ark").read_bytes()


@pytest.mark.kaldi
@pytest.mark.parametrize("method", [CM, CM2, CM3])
def test_decoding_gives_kaldis_bits(method):
    kaldiio.save_ark("plain.ark", awkward_matrices())
    run("copy-feats", "--compress", f"--compression-method={method}", "ark:plain.ark", "ark:cm.ark")
    run("copy-feats", "ark:cm.ark", "ark:decoded.ark")
    ours = {key: np.asarray(matrix) for key, matrix in stored("cm.ark").items()}
    assert archive_bytes(ours) == Path("decoded.ark").read_bytes()


@pytest.mark.kaldi
def test_requantizing_gives_kaldis_bytes():
    kaldiio.save_ark("plain.ark", awkward_matrices())
    run("copy-feats", "--compress=true", "ark:plain.ark", "ark:once.ark")
    run("copy-feats", "--compress=true", "ark:once.ark", "ark:twice.ark")
    twice = stored("twice.ark")
    for key, once in stored("once.ark").items():
        assert compression.compress(once) == twice[key]


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_values_that_cannot_be_compressed_are_refused(value):
    with pytest.raises(EgsflowError, match="cannot compress"):
        compression.compress([[1, value], [-value, 2]])


@pytest.mark.kaldi
def test_more_rows_than_16_bits_can_count_give_kaldis_bytes():
    values = np.random.default_rng(0).normal(size=(140_001, 3)).astype("f4")
    kaldiio.save_ark("plain.ark", {"long": values})
    run("copy-feats", "--compress=true", "ark:plain.ark", "ark:kaldi.ark")
    assert archive_bytes({"long": compression.compress(values)}) == Path("kaldi.ark").read_bytes()
