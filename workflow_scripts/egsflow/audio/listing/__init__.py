"""The utterances that a folder, Kaldi's tables or a manifest list. `formats` is the way in."""
