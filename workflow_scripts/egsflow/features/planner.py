"""Making the plan of a data directory, from audio or from existing features."""

from egsflow.features.from_audio.planning import plan_features
from egsflow.features.from_features.planning import plan_preparation
from egsflow.features.planned import FeatureRequest, Planned

__all__ = ["FeatureRequest", "Planned", "plan_features", "plan_preparation"]
