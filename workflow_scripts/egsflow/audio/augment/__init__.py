"""Copies of clean audio: reverberated, with noise, music or babble, or at another speed."""
