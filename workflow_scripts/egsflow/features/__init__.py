"""From audio, or from raw features, to a data directory that is ready for egs."""
