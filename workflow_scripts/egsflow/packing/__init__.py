"""pack-audio: each utterance decoded once, into tar shards of 16-bit wavs."""
