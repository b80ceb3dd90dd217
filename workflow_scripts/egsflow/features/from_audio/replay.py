"""The steps of the pipeline that give samples, for those who want to hear them."""

from collections.abc import Iterator
from pathlib import Path

from egsflow.audio.listing.entries import Entry
from egsflow.features.from_audio.copy import Copier
from egsflow.features.from_audio.cut import Utterance, cut
from egsflow.features.from_audio.decode import Decoder
from egsflow.features.index import Remarks
from egsflow.features.plan import AudioPlan


class Replay:
    """It is apart from the pipeline, whose front end takes a second to import."""

    def __init__(self, plan: AudioPlan, data_dir: Path) -> None:
        self._rate = plan.options.rate
        self._decoder = Decoder.for_features(plan)
        self._copier = Copier(plan, data_dir)

    def utterances(self, entries: list[Entry], remarks: Remarks) -> Iterator[Utterance]:
        """Decode, copy, cut. `entries` are utterances of one wav."""
        for channel in self._decoder.decode(entries, remarks):
            for version in self._copier.copy(channel, remarks):
                yield from cut(version, self._rate)
