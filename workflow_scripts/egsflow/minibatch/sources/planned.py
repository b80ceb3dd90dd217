"""The features behind an egs directory's plan, or a copy of them."""

import os
from pathlib import Path

from egsflow.corpus.arrays import unpack_paths
from egsflow.corpus.feature_copy import FeatureCopy
from egsflow.corpus.feature_pipes import PipeCache
from egsflow.corpus.own_shards import require_sound_shards
from egsflow.corpus.stamps import require_unchanged
from egsflow.corpus.utterance_table import UtteranceReader, Utterances
from egsflow.egs_dir import layout
from egsflow.egs_dir.pipe_cache import OutputChecker
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.plan.split_corpus import CORPUS, stored_stamps
from egsflow.plan.store import load_plan
from egsflow.store import schemas
from egsflow.store.bundles import load_arrays


class PlannedFeatures:
    def __init__(self, egs_dir: Path, feature_dir: str | os.PathLike[str] | None) -> None:
        self.plan = load_plan(egs_dir)
        self._egs_dir = egs_dir
        self._copy = None
        if feature_dir is None:
            stamped = stored_stamps(egs_dir)
            require_unchanged(stamped)
            require_sound_shards([source for source, _ in stamped], Path(self.plan.data_dir))
        else:
            arrays = load_arrays(egs_dir / CORPUS, schemas.CORPUS, ["sources", "stamps"])
            self._copy = FeatureCopy(feature_dir, unpack_paths(arrays["sources"]), arrays["stamps"])
        self._pipe_outputs = OutputChecker(egs_dir)

    def reader(self, utterances: Utterances, files: FeatureFiles) -> UtteranceReader:
        if self._copy:
            utterances = self._copy.applied_to(utterances)
        reader = UtteranceReader(utterances, PipeCache(self._egs_dir / layout.PIPE_CACHE), files)
        self._pipe_outputs.require_sound(reader.paths)
        return reader
