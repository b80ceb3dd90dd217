"""The write_wavs step: a few copies of each kind, to listen to."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from egsflow.audio.listing import Entry
from egsflow.compute.randomness import Purpose, hash_ranks
from egsflow.features.augment.kinds import copy_id
from egsflow.features.index import Remarks, Written
from egsflow.features.plan import WAV_INDEX, FeaturePlan
from egsflow.features.utterances import UtteranceCutter
from egsflow.store.bundles import load_rows
from egsflow.store.files import write_bytes

_MOST_SECONDS = 60


def _originals(plan: FeaturePlan, data_dir: Path, kind: str) -> Iterator[Entry]:
    """Those whose copy of that kind was made, in a seeded order within each shard."""
    for shard in plan.shards:
        made = {row.id for row in load_rows(data_dir / shard.index, "written", Written)}
        listed = load_rows(data_dir / shard.entries, "entries", Entry)
        entries = [entry for entry in listed if copy_id(kind, entry.id) in made]
        ranks = hash_ranks([entry.id for entry in entries], plan.settings.seed, Purpose.LISTENING)
        yield from (entries[index] for index in np.argsort(ranks))


def write_wavs(plan: FeaturePlan, data_dir: Path) -> None:
    """The copies are made again. If too few of them were kept, the last files are empty."""
    assert plan.options
    cutter, rate, lines = UtteranceCutter(plan, plan.options, data_dir), plan.options.rate, []
    for kind, names in plan.wavs.items():
        entries = islice(_originals(plan, data_dir, kind), len(names))
        for name in names:
            samples = np.zeros(0)
            if entry := next(entries, None):
                for copy in cutter.utterances([entry], Remarks()):
                    if copy.kind == kind:
                        samples, row = copy.samples[: _MOST_SECONDS * rate], copy.row
                        lines.append(b"%b %b %b\n" % (name.encode(), row.id, row.additions))
                        break
            rounded = samples.round().clip(-32768, 32767).astype(np.int16)
            soundfile.write(wav := io.BytesIO(), rounded, rate, format="WAV")
            write_bytes(data_dir / name, wav.getvalue())
    write_bytes(data_dir / WAV_INDEX, b"".join(lines))
