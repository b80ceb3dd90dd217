"""The arithmetic: Kaldi's front end, VAD and mean normalization."""
