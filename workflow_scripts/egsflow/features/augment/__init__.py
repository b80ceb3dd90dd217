"""Copies of a recording: reverberated, with noise, music or babble, or at another speed."""
