import random
import struct
import tracemalloc
from itertools import accumulate
from pathlib import Path

import pytest

from egsflow import EgsflowError, read_egs, write_egs
from egsflow.kaldi.io import scanner
from support import samples
from support.cases import long_after
from support.running import egsflow, tool
from support.samples import binary, records_in, text


def write_anew(name, content):
    """For loops: a file that is overwritten makes ext4 wait for the disk."""
    Path(name).unlink(missing_ok=True)
    Path(name).write_bytes(content)


@pytest.mark.parametrize(
    "name",
    long_after(
        2, ["nnet2_multi_soft_spk", "nnet3_ivector", "nnet3_disc", "chain_e2e", "nnet2_disc"]
    ),
)
def test_truncation_at_every_byte_names_file_offset_and_last_good_key(name):
    records = records_in(binary(name))[: 3 if name in samples.FRAME_LEVEL else 2]
    starts = [0, *accumulate(map(len, records))]
    content = b"".join(records)
    for size in range(len(content)):
        write_anew("cut", content[:size])
        whole = sum(end <= size for end in starts[1:])
        if size in starts:
            assert records_in("ark:cut") == records[:whole]
            continue
        last = records[whole - 1].split()[0].decode() if whole else "none"
        with pytest.raises(
            EgsflowError, match=rf"^cut: .* at byte {starts[whole]} \(last good key: {last}\)"
        ):
            records_in("ark:cut")


@pytest.mark.parametrize("name", long_after(1, ["nnet2_soft", "nnet3_ivector", "nnet3_disc"]))
def test_truncated_text_never_passes(name):
    record = records_in(text(name))[0].rstrip()
    for size in range(1, len(record)):
        write_anew("cut", record[:size])
        with pytest.raises(EgsflowError, match=r"^cut: "):
            list(read_egs("ark:cut"))


@pytest.mark.parametrize("name", samples.TYPED)
@pytest.mark.parametrize("path", [binary, text])
def test_records_that_straddle_reads_are_whole(name, path, monkeypatch):
    expected = records_in(path(name))[:4]
    Path("few").write_bytes(b"".join(expected))
    monkeypatch.setattr(scanner, "_BLOCK_BYTES", 7)
    assert records_in("ark:few") == expected


def outcome(read):
    try:
        return read()
    except EgsflowError as error:
        return str(error)


@pytest.mark.parametrize(
    "name",
    long_after(
        2, ["nnet2_simple", "nnet2_soft", "nnet3_ivector", "nnet3_disc", "chain", "nnet2_disc"]
    ),
)
def test_a_flipped_byte_gives_an_error_or_the_same_records_as_a_full_parse(name):
    content, chance = b"".join(records_in(binary(name))[:5]), random.Random(0)
    errors = 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        write_anew("flipped", damaged)
        skipped = outcome(lambda: len(records_in("ark:flipped")))
        errors += isinstance(skipped, str)
        assert skipped == 5 or "flipped: " in skipped
        if name in samples.FRAME_LEVEL:
            assert outcome(lambda: len(list(read_egs("ark:flipped")))) == skipped
        outcome(lambda: write_egs("ark,t:/dev/null", read_egs("ark:flipped")))
    assert errors > 20


@pytest.mark.parametrize("source", ["ark:big", "ark:cat big |", "scp:big.scp"])
@pytest.mark.parametrize(
    "name", long_after(1, ["nnet2_soft", "nnet3_soft_raw", "nnet3_disc", "chain"])
)
def test_no_corrupt_length_causes_a_large_allocation(name, source):
    record = records_in(binary(name))[0]
    Path("big.scp").write_text(f"k big:{record.index(b' ') + 1}\n")
    tracemalloc.start()
    for place in range(0, len(record) - 4, {"ark:big": 1, "scp:big.scp": 3}.get(source, 13)):
        for claim in (2**31 - 1, 20_000_000):
            write_anew("big", record[:place] + struct.pack("<i", claim) + record[place + 4 :])
            outcome(lambda: records_in(source))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize("command", ["copy-egs", "shuffle-egs"])
def test_a_tool_leaves_no_output_of_a_damaged_archive(command):
    Path("cut").write_bytes(binary("nnet3_ivector").read_bytes()[:-9])
    assert "cut: the data ends inside a record" in egsflow(
        command, "ark:cut", "ark,scp:a,b", fails=True
    )
    assert [path.name for path in Path().iterdir()] == ["cut"]
    assert "wrote 11" in tool(command, "ark,p:cut", "ark:a")


def test_kinds_cannot_be_mixed():
    Path("mixed").write_bytes(binary("nnet2_simple").read_bytes() + binary("chain").read_bytes())
    assert "a chain example follows nnet2 examples" in tool(
        "copy-egs", "ark:mixed", "ark:out", fails=True
    )
