"""Who takes part in training, and under which label."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import Purpose, hash_ranks
from egsflow.corpus.copies import CLEAN, kinds_of_copy
from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.grouping_tables import listed_voices
from egsflow.corpus.recordings import joined_by
from egsflow.corpus.tables import fault, read_text_table, whole_numbers
from egsflow.corpus.utterance_table import Utterances
from egsflow.errors import EgsflowError
from egsflow.plan.grouping import Grouping
from egsflow.plan.heldout import HeldOut
from egsflow.plan.settings import Settings
from egsflow.wording import counted, first_few

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer]


@dataclass
class Selection:
    utterances: Utterances
    speakers: list[bytes]
    """By label."""
    originals: list[bytes] | None
    """Each utterance's original, if there are copies."""
    recordings: NDArray[np.int32]
    held_out: HeldOut | None
    removed: bytes
    """Lines of `utterance speaker reason`."""
    notes: list[str]
    warnings: list[str]


class Selector:
    """Applies the filters in the order of Kaldi's recipes, then holds speakers out."""

    def __init__(self, data: DataDir, grouping: Grouping, settings: Settings) -> None:
        self._data = data
        self._originals = grouping.originals
        self._recordings = grouping.recordings
        self._settings = settings
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._labels = data.utterances.labels
        self._is_kept = np.ones(len(self._labels), bool)
        self._removed: list[bytes] = []

    def select(self) -> Selection:
        data = self._data
        settings = self._settings
        label_map = _read_label_map(Path(settings.label_map)) if settings.label_map else None
        if shortest := settings.min_frames_per_utt:
            self._remove(data.utterances.frames < shortest, "min_frames_per_utt", shortest)
        if fewest := settings.min_utts_per_speaker:
            has_too_few = self._counts() < fewest
            self._remove(has_too_few[self._labels], "min_utts_per_speaker", fewest)
        held_out = self._hold_out(label_map) if settings.num_heldout_speakers else None

        rows = np.flatnonzero(self._is_kept)
        utterances = data.utterances if self._is_kept.all() else data.utterances.take(rows)
        present = np.flatnonzero(self._counts())
        speakers = [data.speakers[label] for label in present]
        new_labels = np.zeros(len(data.speakers), np.int32)
        if label_map is None:
            new_labels[present] = np.arange(len(present))
        else:
            new_labels[present] = self._mapped(speakers, label_map)
            speakers = sorted(label_map, key=label_map.__getitem__)
        return Selection(
            utterances=replace(utterances, labels=new_labels[utterances.labels]),
            speakers=speakers,
            originals=None if self._originals is None else self._originals[rows].tolist(),
            recordings=self._recordings[rows],
            held_out=held_out,
            removed=b"".join(self._removed),
            notes=self._notes,
            warnings=self._warnings,
        )

    def _counts(self) -> NDArray[np.int64]:
        """How many utterances each speaker has left."""
        return np.bincount(self._labels[self._is_kept], minlength=len(self._data.speakers))

    def _remove(self, is_unwanted: Mask, setting: str, value: int, what: str = "") -> None:
        data = self._data
        rows = np.flatnonzero(is_unwanted & self._is_kept)
        speakers_before = np.count_nonzero(self._counts())
        self._is_kept[rows] = False
        if not self._is_kept.any():
            raise EgsflowError(f"{setting} ({value}) leaves nothing to train on; lower it")
        lost = int(speakers_before - np.count_nonzero(self._counts()))
        self._notes.append(
            f"{setting} {value} removes {counted(len(rows), 'utterance')}{what} "
            f"and {counted(lost, 'speaker')}"
        )
        labels = self._labels[rows].tolist()
        for utterance, label in zip(data.utterances.ids[rows], labels, strict=True):
            line = b"%b %b %b\n" % (utterance, data.speakers[label], setting.encode())
            self._removed.append(line)

    def _hold_out(self, label_map: dict[bytes, int] | None) -> HeldOut:
        data = self._data
        wanted = self._settings.num_heldout_speakers
        recordings = self._recordings
        people = _people(self._labels, recordings)
        is_usable = self._clean_ones() & self._is_kept
        chosen = self._choose_speakers(is_usable, people, label_map or {})
        rows = np.flatnonzero(np.isin(self._labels, chosen) & is_usable)
        self._is_kept[rows] = False
        self._notes.append(
            f"num_heldout_speakers {wanted} puts {counted(len(rows), 'utterance')} in heldout/"
        )
        is_held_out = np.isin(people, people[chosen])
        is_copy = is_held_out[self._labels] & self._is_kept
        if is_copy.any() or not self._is_kept.any():
            self._remove(is_copy, "num_heldout_speakers", wanted, " (copies of held-out speech)")
        voices = {data.speakers[label] for label in np.flatnonzero(is_held_out)}
        is_heard = copies_with_voices(data, voices) & self._is_kept
        if is_heard.any():
            what = " (copies with a held-out voice in their babble)"
            self._remove(is_heard, "num_heldout_speakers", wanted, what)
        utterances = data.utterances.take(rows)
        utterances.labels = np.searchsorted(chosen, utterances.labels).astype(np.int32)
        originals = [] if self._originals is None else self._originals[rows].tolist()
        speakers = [data.speakers[label] for label in chosen]
        return HeldOut(utterances, speakers, originals, recordings[rows])

    def _clean_ones(self) -> Mask:
        if self._originals is not None:
            ids = self._data.utterances.ids.tolist()
            kinds, numbers = kinds_of_copy(ids, self._originals.tolist())
            if CLEAN in kinds:
                return np.asarray(numbers == kinds.index(CLEAN))
            self._warnings.append("every utterance is an augmented copy, so heldout/ has copies")
        return np.ones_like(self._is_kept)

    def _choose_speakers(
        self, is_usable: Mask, people: Integers, label_map: dict[bytes, int]
    ) -> NDArray[np.int64]:
        """By a seeded hash of the id, among those with two recordings for a target trial."""
        data = self._data
        wanted = self._settings.num_heldout_speakers
        speakers = data.speakers
        labels = self._labels[is_usable]
        recordings = self._recordings[is_usable]
        any_recording = np.zeros(len(speakers), np.int64)
        any_recording[labels] = recordings
        eligible = np.unique(labels[recordings != any_recording[labels]])
        if self._originals is not None:
            # One id stands for each person: if it can be, the one with the original recordings.
            with_originals = self._labels[self._originals == data.utterances.ids]
            has_only_copies = ~np.isin(eligible, with_originals)
            eligible = eligible[np.argsort(has_only_copies, kind="stable")]
            _, first_of_each = np.unique(people[eligible], return_index=True)
            eligible = eligible[first_of_each]
        if len(eligible) < wanted:
            raise EgsflowError(
                f"num_heldout_speakers is {wanted}, but only {len(eligible):,} have the two "
                "recordings that a target trial needs; lower it"
            )
        names = [speakers[label] for label in eligible]
        ranks = hash_ranks(names, self._settings.seed, Purpose.HELD_OUT_SPEAKERS)
        is_known = np.array([name in label_map for name in names])
        indexes = np.lexsort((ranks, is_known))[:wanted]
        known = [names[index] for index in indexes if is_known[index]]
        if known:
            self._warnings.append(
                f"label_map has held-out speakers, which a model may know: {first_few(known)}"
            )
        return np.sort(eligible[indexes]).astype(np.int64)

    def _mapped(self, speakers: list[bytes], label_map: dict[bytes, int]) -> list[int]:
        path = self._settings.label_map
        if unknown := [speaker for speaker in speakers if speaker not in label_map]:
            raise EgsflowError(
                f"label_map: {path} lacks {counted(len(unknown), 'speaker')}: "
                f"{first_few(unknown)}; add them with the labels from {len(label_map)} on"
            )
        self._notes.append(
            f"label_map {path} has {counted(len(label_map), 'label')}, "
            f"{len(label_map) - len(speakers):,} of them without utterances"
        )
        return [label_map[speaker] for speaker in speakers]


def copies_with_voices(data: DataDir, speakers: set[bytes]) -> Mask:
    """The utterances in whose background one of these speakers is heard."""
    voices = listed_voices(data.path)
    copies = {copy for copy, heard in voices.items() if not speakers.isdisjoint(heard)}
    return np.fromiter(map(copies.__contains__, data.utterances.ids), bool)


def _people(labels: Integers, recordings: Integers) -> Integers:
    """For each speaker id, the first of those linked to it by shared recordings.

    Speed perturbation gives a person's copies new speaker ids.
    """
    people = np.arange(labels.max() + 1)
    people[labels] = joined_by(labels, [recordings])
    return people


def _read_label_map(path: Path) -> dict[bytes, int]:
    table = read_text_table(path)
    labels = whole_numbers(table)
    is_bad = labels >= len(labels)
    in_range = labels[~is_bad]
    is_bad[~is_bad] = np.bincount(in_range)[in_range] > 1
    if is_bad.any():
        bad = [table.keys[row] for row in np.flatnonzero(is_bad)]
        fix = f"label_map must give each of 0 to {len(labels) - 1} to one speaker"
        raise fault(path, bad, "a label is shared or leaves a gap", fix)
    return dict(zip(table.keys, labels.tolist(), strict=True))
