"""Reading and writing tables of typed examples."""

from collections.abc import Iterable, Iterator

from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.kinds import Example, encode_record, read_example
from egsflow.kaldi.io.table_reader import iterate_table
from egsflow.kaldi.io.table_writer import open_tables
from egsflow.wording import as_bytes, as_text


def read_egs(rspecifier: str) -> Iterator[tuple[str, Example]]:
    """Yield (key, example) for each record of a table.

    An example is an `Nnet3Example`, an `Nnet2Example` or a `DiscriminativeExample`. Keys can
    repeat. Compressed matrices stay compressed until `numpy.asarray` is applied.

    Args:
        rspecifier: The table, as Kaldi names it: `ark:file`, `scp:file` or `ark:command |`.

    Example:
        >>> for key, example in egsflow.read_egs("scp:example/egs/egs.1.scp"):
        ...     features = np.asarray(example["input"].features)
    """
    for key, example in iterate_table(rspecifier, read_example):
        yield as_text(key), example


def write_egs(wspecifier: str, examples: Iterable[tuple[str, Example]]) -> int:
    """Write examples to a table, and return their number. Files appear only when complete.

    Args:
        wspecifier: The table, as Kaldi names it: `ark:file`, `ark,t:file` for text,
            `ark,scp:a.ark,a.scp` or `ark:| command`.
        examples: Pairs of a key and an example, all of one kind.

    Example:
        >>> examples = list(egsflow.read_egs("ark:example/egs/egs.1.ark"))
        >>> egsflow.write_egs("ark,t:first_ten.txt", examples[:10])
        10
    """
    count = 0
    kinds = set()
    with open_tables([wspecifier]) as ((table,), _):
        for key, example in examples:
            kinds.add(type(example))
            if len(kinds) > 1:
                raise EgsflowError(f"example {key} is of another kind than those before it")
            table.write([encode_record(as_bytes(key), example, table.text)])
            count += 1
    return count
