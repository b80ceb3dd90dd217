"""The names in an egs directory, relative to it. Kaldi's files keep Kaldi's names."""

import re
from dataclasses import dataclass

MANIFEST = "manifest.json"
PLAN = "plan/plan.json"
CORPUS = "plan/corpus.npz"
PIPE_CACHE = "plan/pipes"
STATE = ".egsflow"
STORAGE = "storage"
NUM_ARCHIVES = "info/num_archives"
COMBINE_SCP = "combine.scp"
HELD_OUT = "heldout"
REPORT = "report.html"
REPORT_PARTS = f"{STATE}/report.json"
REMOVED = "temp/utts_removed"
LEFT_OUT = "temp/speakers_left_out"


@dataclass(frozen=True)
class ArchiveSet:
    name: str
    stream: int
    stem: str
    prefix: str
    merged_scp: str = ""

    @property
    def count_file(self) -> str:
        """The file in info/ that holds the number of archives."""
        return "num_diagnostic_archives" if self.merged_scp else "num_archives"

    @property
    def pdf2num(self) -> str:
        return f"{self.prefix}pdf2num"

    @property
    def chunk_lengths(self) -> str:
        return f"temp/{self.prefix}archive_chunk_lengths"


TRAIN = ArchiveSet("train", 0, "egs", "")
TRAIN_SUBSET = ArchiveSet(
    "train_subset", 1, "train_diagnostic_egs", "train_subset_", "train_diagnostic.scp"
)
VALID = ArchiveSet("valid", 2, "valid_egs", "valid_", "valid_diagnostic.scp")
SETS = {archive_set.name: archive_set for archive_set in (TRAIN, TRAIN_SUBSET, VALID)}

ARCHIVE_NAME = re.compile(rf"({'|'.join(s.stem for s in SETS.values())})\.([1-9]\d*)\.(ark|scp)")
