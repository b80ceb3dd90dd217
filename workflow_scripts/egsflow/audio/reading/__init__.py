"""Reading short spans of many wavs at random, as training does."""
