"""The names in an egs directory, relative to it. Kaldi's files keep Kaldi's names."""

import re

from egsflow.plan.label_map import LABELS as LABELS
from egsflow.plan.sets import SETS, TRAIN_SUBSET, VALID
from egsflow.store.layout import MANIFEST, STATE

PIPE_CACHE = "plan/pipes"
PIPE_INDEX = "plan/pipes.json"
STORAGE = "storage"
NUM_ARCHIVES = "info/num_archives"
COMBINE_SCP = "combine.scp"
REPORT = "report.html"
REPORT_PARTS = f"{STATE}/report.json"
REMOVED = "temp/utts_removed"
LEFT_OUT = "temp/speakers_left_out"


# In the order of writing. A trainer takes the last two to mean that the directory is ready.
READY_FILES = [TRAIN_SUBSET.merged_scp, COMBINE_SCP, MANIFEST, VALID.merged_scp, NUM_ARCHIVES]
_STEMS = "|".join(archive_set.stem for archive_set in SETS.values())
ARCHIVE_NAME = re.compile(rf"({_STEMS})\.([1-9]\d*)\.(ark|scp)")
