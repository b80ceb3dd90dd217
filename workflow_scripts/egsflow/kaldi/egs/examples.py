"""Reading and writing tables of typed examples."""

from collections.abc import Iterable, Iterator

from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.kinds import Example, encode_record, read_example
from egsflow.kaldi.io.table_reader import iterate_table
from egsflow.kaldi.io.table_writer import open_tables
from egsflow.wording import as_bytes, as_text


def read_egs(rspecifier: str) -> Iterator[tuple[str, Example]]:
    """Yield (key, example) for each record of a table such as `scp:exp/egs/egs.1.scp`.

    Keys can repeat. Compressed matrices stay compressed until `numpy.asarray` is applied.
    """
    for key, example in iterate_table(rspecifier, read_example):
        yield as_text(key), example


def write_egs(wspecifier: str, examples: Iterable[tuple[str, Example]]) -> int:
    """Write (key, example) pairs to a table such as `ark,scp:a.ark,a.scp`; return their number.

    Files appear only when they are complete.
    """
    count, kinds = 0, set()
    with open_tables([wspecifier]) as ((table,), _):
        for key, example in examples:
            kinds.add(type(example))
            if len(kinds) > 1:
                raise EgsflowError(f"example {key} is of another kind than those before it")
            table.write([encode_record(as_bytes(key), example, table.text)])
            count += 1
    return count
