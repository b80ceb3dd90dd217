"""Making the plan of a data directory."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from egsflow.audio import kaldi_dirs, manifests, origins, wespeaker
from egsflow.audio.folders import read_folder
from egsflow.audio.listing import Entry, Listing
from egsflow.audio.sources import quoted_file
from egsflow.audio.stamps import Stamper
from egsflow.audio.suffixes import SUFFIXES
from egsflow.corpus.data_dir import frame_seconds
from egsflow.corpus.grouping_tables import listed_voices
from egsflow.corpus.side_tables import side_table_names
from egsflow.corpus.stamps import Stamp, file_stamp
from egsflow.errors import EgsflowError
from egsflow.features import conf_files, shards, warps
from egsflow.features.augment import kinds
from egsflow.features.augment.sounds import ListedSound, list_sounds, sounds_digest
from egsflow.features.data_dir import table_names
from egsflow.features.plan import FeaturePlan
from egsflow.features.sampling import (
    check_choices,
    refuse_special_files,
    sample_audio,
    sample_features,
)
from egsflow.features.settings import FeatureSettings
from egsflow.features.shard_names import ShardNames
from egsflow.features.signal.options import RECIPES_VAD, FeatureOptions
from egsflow.features.stored import at_their_places
from egsflow.features.voices import with_voices
from egsflow.store.digests import digest_of, file_checksum
from egsflow.wording import as_text, counted

_DEFAULT_MEL_BINS = 80
# What an utterance of existing features counts for in a shard.
_FEATURE_BYTES = 25_000


@dataclass(frozen=True)
class FeatureRequest:
    source: Path
    is_audio: bool
    data_dir: Path
    launch_dir: str
    settings: FeatureSettings
    feat_dir: str | None = None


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


def _read_listing(request: FeatureRequest, options: FeatureOptions | None) -> Listing:
    if not request.source.exists():
        raise EgsflowError(f"{request.source} does not exist")
    if request.is_audio:
        channel = options.channel if options else -1
        listing = _read_audio(request, max(channel, 0))
        if channel < 0:
            check_choices(listing.choices, request.launch_dir)
        warps.add_warps(listing, options)
    else:
        listing = kaldi_dirs.read_features_dir(request.source)
    if request.settings.speaker_level and listing.files:
        raise EgsflowError(
            f"speaker_level is for a folder of audio, but {request.source} lists "
            "its speakers; leave it out"
        )
    return listing


def _read_audio(request: FeatureRequest, channel: int) -> Listing:
    source = request.source
    if source.name == "wav.scp" or (source / "wav.scp").exists():
        return _read_kaldi_audio(source, channel)
    if source.is_file() and os.fsencode(source.suffix.lower()) in SUFFIXES:
        raise EgsflowError(f"{source} is one recording; give the folder of the speakers' folders")
    if manifest := manifests.find_manifest(source) if source.is_dir() else source:
        return manifests.read_manifest(manifest, channel)
    return read_folder(source, request.data_dir, request.settings.speaker_level)


def _with_origins(listing: Listing, is_audio: bool) -> list[Entry]:
    if listing.kaldi_dir:
        entries = origins.with_listed_origins(listing.entries, listing.kaldi_dir, is_audio)
    else:
        entries = origins.with_videos(listing.entries)
    return origins.with_shared_wavs(entries) if is_audio else entries


def _stamp(source: bytes, stamper: Stamper, launch_dir: str) -> Stamp:
    if name := quoted_file(source):
        return file_stamp(os.path.join(launch_dir, os.fsdecode(name)))
    return stamper.stamp(source)


def _grouping_digest(planned: list[list[Entry]], sounds: list[ListedSound]) -> str:
    """Of what the tables are made from, but the digests of the shards may leave out."""

    def fields(entry: Entry) -> bytes:
        return b" ".join([entry.origin, entry.side, entry.duration, entry.rate, entry.resampling])

    listed = (b"\0".join(map(fields, own)) for own in planned)
    return digest_of(list(map(digest_of, listed)), b"\0".join(each.speaker for each in sounds))


def _checksum(table: Path) -> str:
    """The source may have inherited its voices, with no table of its own."""
    return file_checksum(table) if table.exists() else ""


def _given_options(settings: FeatureSettings) -> FeatureOptions | None:
    path = settings.mfcc_config or settings.fbank_config
    kind = "mfcc" if settings.mfcc_config else "fbank"
    return conf_files.read_feature_options(path, kind) if path else None


def _default_options(rates: dict[int, bytes]) -> FeatureOptions:
    if len(rates) > 1:
        found = " and ".join(f"{rate} Hz ({as_text(rates[rate])})" for rate in sorted(rates)[:2])
        raise EgsflowError(conf_files.several_rates(found))
    options = FeatureOptions(sample_frequency=float(min(rates)), num_mel_bins=_DEFAULT_MEL_BINS)
    for fault in options.faults():
        raise EgsflowError(f"at {options.rate} Hz, {fault} in an fbank_config")
    return options


def plan_features(
    request: FeatureRequest,
) -> tuple[FeaturePlan, dict[str, list[Entry]], list[ListedSound]]:
    """Also returns the entries of each shard, and the sounds for the copies."""
    settings, launch_dir = request.settings, request.launch_dir
    options = given = _given_options(settings)
    vad = conf_files.read_vad_options(settings.vad_config) if settings.vad_config else RECIPES_VAD
    sounds = list(list_sounds(settings, request.data_dir))
    listing = _read_listing(request, given)
    listing.entries = _with_origins(listing, request.is_audio)
    if not request.is_audio:
        listing.entries = at_their_places(listing.entries, request.source)
    entries = kinds.with_copies(shards.in_shard_order(listing.entries), settings)
    recordings = list(shards.by_recording(entries))
    stamper = Stamper(launch_dir)
    stamps = np.array([_stamp(own[0].source, stamper, launch_dir) for own in recordings], np.int64)
    digest = sounds_digest(sounds, stamper) if sounds else None
    sounds = with_voices(sounds, listing, launch_dir)
    for kind, count in Counter(sound.kind.decode() for sound in sounds).items():
        listing.notes.append(f"the {kind} copies draw from {counted(count, 'sound')}")
    if blind := stamper.blind_pipes:
        listing.warnings.append(
            f"no file is found for {counted(len(blind), 'pipe')}, such as `{as_text(blind[0])}`, "
            "so a change to their audio will go unnoticed; delete the output after one"
        )
    if request.is_audio:
        if not settings.skip_bad_audio:
            refuse_special_files(recordings, stamps[:, 0], launch_dir)
        sizes = np.maximum(stamps[:, 0], 1)
        channel = given.channel if given else -1
        rates, seconds = sample_audio(
            recordings, sizes, launch_dir, settings.skip_bad_audio, channel
        )
        factors = kinds.length_factors(recordings, settings)
        sizes, seconds = (sizes * factors).astype(np.int64), seconds * factors
        options = warps.options_for_warps(given or _default_options(rates), entries)
        dim, shift = options.dim, options.samples(options.frame_shift) / options.rate
    else:
        stamps = np.hstack(
            [stamps, [stamper.stamp(entry.part) if entry.part else (0, 0) for entry in entries]]
        )
        dim, frames = sample_features(request.source, entries, launch_dir)
        sizes, shift = np.full(len(entries), _FEATURE_BYTES), frame_seconds(request.source)
        seconds = frames * shift

    names = [own[0].recording for own in recordings]
    firsts = [0, *accumulate(map(len, recordings))]
    unnamed = []
    copies = Counter[str]()
    for first, end in pairwise(shards.shard_edges(names, sizes, settings.shard_mb * 1e6)):
        own = entries[firsts[first] : firsts[end]]
        counts = kinds.count_copies(own, settings)
        copies.update(counts)
        own_seconds = float(seconds[first:end].sum())
        shard = shards.make_shard(own, stamps[first:end], sum(counts.values()), own_seconds)
        unnamed.append((shard, own, stamps[first:end]))

    folder = listing.kaldi_dir
    side_tables = side_table_names(folder) if folder else []
    if folder and "utt2voices" not in side_tables and listed_voices(folder):
        side_tables.append("utt2voices")
    audio = entries if request.is_audio else None
    tables, carried = table_names(settings, audio, side_tables, +copies)
    speeds = 1 + len(kinds.speed_kinds(settings))
    plan = FeaturePlan(
        settings=settings.content_only(),
        source=str(folder or request.source),
        launch_dir=launch_dir,
        feat_dir=request.feat_dir,
        options=options,
        vad=vad,
        is_rate_fixed=given is not None,
        dim=dim,
        frame_seconds=shift,
        input_files=list(map(str, listing.files)),
        side_tables={name: _checksum(folder / name) for name in carried if folder},
        tables=tables,
        num_speakers=len({entry.speaker for entry in entries}) * speeds,
        copies=dict(+copies),
        sounds_digest=digest,
        shards=[],
        notes=listing.notes,
        warnings=listing.warnings,
        grouping_digest=_grouping_digest([own for _, own, _ in unnamed], sounds),
    )
    shard_names = ShardNames(plan, sounds, request.data_dir)
    planned = {shard_names.named(shard, own, stamps): own for shard, own, stamps in unnamed}
    shard_names.released.say_what_is_outdated()
    plan = replace(plan, shards=list(planned))
    return plan, {shard.name: own for shard, own in planned.items()}, sounds
