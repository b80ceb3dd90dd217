"""Telling what kind of listing a path is, and reading it."""

import os
from pathlib import Path

from egsflow.audio.listing import kaldi_dirs, manifests, origins, wespeaker
from egsflow.audio.listing.entries import Listing
from egsflow.audio.listing.folders import read_folder
from egsflow.audio.listing.suffixes import SUFFIXES
from egsflow.errors import EgsflowError


def read_listing(
    source: Path, avoided: Path, channel: int, speaker_level: int | None, may_be_flat: bool = False
) -> Listing:
    """`source` is a Kaldi directory, a manifest, or a folder of speakers' folders.

    `avoided` is a folder that egsflow writes, which is never searched for audio. `channel` is the
    one to take where a manifest offers several. With `may_be_flat`, a folder needs no speakers.
    """
    listing = _read_any_format(source, avoided, channel, speaker_level, may_be_flat)
    if listing.kaldi_dir:
        entries = origins.with_listed_origins(listing.entries, listing.kaldi_dir)
    else:
        entries = origins.with_videos(listing.entries)
    listing.entries = origins.with_shared_wavs(entries)
    return listing


def _read_any_format(
    source: Path, avoided: Path, channel: int, level: int | None, may_be_flat: bool
) -> Listing:
    if source.name == "wav.scp" or (source / "wav.scp").exists():
        return _read_kaldi_audio(source, channel)
    if source.is_file() and os.fsencode(source.suffix.lower()) in SUFFIXES:
        raise EgsflowError(f"{source} is one recording; give the folder of the speakers' folders")
    manifest = manifests.find_manifest(source) if source.is_dir() else source
    if manifest:
        return manifests.read_manifest(manifest, channel)
    return read_folder(source, avoided, level, may_be_flat)


def _read_kaldi_audio(source: Path, channel: int) -> Listing:
    """Naming wav.scp itself chooses it over a raw.list beside it."""
    if not source.is_dir():
        return kaldi_dirs.read_audio_dir(source.parent)
    raw_list = manifests.find_manifest(source, (wespeaker.RAW_LIST,))
    if raw_list and not (source / "utt2spk").exists():
        return manifests.read_manifest(raw_list, channel)
    listing = kaldi_dirs.read_audio_dir(source)
    if raw_list:
        wespeaker.add_vad(listing, raw_list)
    return listing
