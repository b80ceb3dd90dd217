"""What must be known of a wav before spans of it can be drawn: above all, its exact length."""

import os
import struct
from contextlib import ExitStack
from typing import BinaryIO, NamedTuple

from egsflow.audio.decoding import containers
from egsflow.audio.decoding.channels import DifferentSpeechError, speech_channel
from egsflow.audio.decoding.decode import open_sound, read_channels
from egsflow.audio.decoding.opening import open_file
from egsflow.audio.decoding.tar_headers import member_size
from egsflow.audio.sources import file_and_offset

DECODED = -1
"""In place of an offset, for samples that need a decoder."""
NO_CHANNEL = -1
_MONO_16_BIT_PCM = (1, 1, 2, 16)


class Measure(NamedTuple):
    frames: int
    """The samples of each channel, at its own rate."""
    rate: int
    channels: int = 1
    speech_channel: int = 0
    """The first with the speech, if that was asked for; NO_CHANNEL if they differ in speech."""
    offset: int = DECODED
    """Of the first sample in the file, if all can be read as they lie there."""


def measure_wav(source: bytes, launch_dir: str, finds_speech: bool) -> Measure:
    """Only PCM is taken at its word. Other formats state no length, or not an exact one."""
    if place := file_and_offset(source, launch_dir):
        path, offset = place
        with ExitStack() as stack:
            if plain := _by_header(open_file(path, stack), offset):
                return plain
    with open_sound(source, launch_dir) as sound:
        wanted = range(sound.channels if finds_speech else 1)
        channels = read_channels(sound, wanted, sound.rate)
    try:
        chosen = speech_channel(channels, sound.rate)
    except DifferentSpeechError:
        chosen = NO_CHANNEL
    return Measure(len(channels[0]), sound.rate, sound.channels, chosen)


def _by_header(file: BinaryIO, start: int) -> Measure | None:
    """None for anything but a whole, ordinary wav of 16 bits and one channel."""
    head = containers.read_at(file, start, containers.HEAD_BYTES)
    if not containers.is_wav(head):
        return None
    stated_size = 8 + int.from_bytes(head[4:8], "little")
    size = min(stated_size, os.fstat(file.fileno()).st_size - start)
    size = min(size, member_size(file, start) or size)
    rate = 0
    at = 12
    while at + 8 <= len(head):
        name, length = struct.unpack_from("<4sI", head, at)
        at += 8
        if name == b"data":
            frames = length // 2
            is_in_limits = rate in containers.RATES and frames <= containers.MAX_HOURS * 3600 * rate
            is_whole = frames > 0 and at + length <= size
            return Measure(frames, rate, offset=start + at) if is_in_limits and is_whole else None
        if name == b"fmt ":
            if rate or length < 16 or at + 16 > len(head):
                return None
            coding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", head, at)
            if (coding, channels, frame_bytes, bits) != _MONO_16_BIT_PCM:
                return None
        at += length + length % 2
    return None
