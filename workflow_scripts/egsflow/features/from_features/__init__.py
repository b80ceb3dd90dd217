"""prepare-feats: the features and VAD decisions that Kaldi has made, selected and normalized."""
