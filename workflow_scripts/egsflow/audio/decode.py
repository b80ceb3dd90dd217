"""From an entry of wav.scp to samples, on the scale of 16-bit integers, as Kaldi has them."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from egsflow.audio import containers
from egsflow.audio.containers import MAX_HOURS, RATES
from egsflow.audio.pipes import run_audio_pipe
from egsflow.audio.sources import file_and_offset, refuse_special_file
from egsflow.errors import EgsflowError
from egsflow.spool import Spool

Samples = NDArray[np.float32 | np.int16]
FULL_SCALE = np.float32(32768)
MAX_CHANNELS = 64
_BLOCK_VALUES = 1 << 20
_PREFETCHED_BYTES = 1 << 21
_AAC_DELAY = 4096
# Float files on the scale of integers exist. Much past this, the power spectrum overflows.
_LOUDEST = 1e7 * FULL_SCALE


class SetupError(EgsflowError):
    """No fault of the file's, so never a reason to skip it."""


@dataclass
class Sound:
    rate: int
    channels: int
    frames: int
    """Samples of each channel, by the header; 0 if it does not say."""
    blocks: Callable[..., Iterator[Samples]]
    """Of shape (samples, channels). Given a first sample and a count, just those."""
    is_length_exact: bool


@contextmanager
def open_sound(source: bytes, launch_dir: str) -> Iterator[Sound]:
    with ExitStack() as stack:
        file, is_piped = _open_file(source, launch_dir, stack)
        head = os.pread(file.fileno(), containers.HEAD_BYTES, 0)
        if not (size := os.fstat(file.fileno()).st_size):
            raise EgsflowError("it is empty")
        if head.startswith(b"RIFF") and (offset := containers.check_wav(file, size, is_piped)):
            file = _copy_of(file, stack)
            containers.mark_length_unknown(file, offset)
        elif head.startswith(b"OggS"):
            containers.check_ogg(file)
        elif head.startswith(b"NIST") and b"embedded-shorten" in head:
            raise EgsflowError("it is compressed with shorten; pipe it through sph2pipe in wav.scp")
        elif not is_piped:
            containers.check_stated_size(head, size)
        file.seek(0)
        needs_pyav = containers.needs_pyav(head)
        with _with_pyav(file) if needs_pyav else _with_soundfile(file, head) as sound:
            if sound.channels > MAX_CHANNELS or sound.rate not in RATES:
                raise EgsflowError(
                    f"it has {sound.channels} channels at {sound.rate:,} Hz; the limits are "
                    f"{MAX_CHANNELS} channels and {RATES[0]:,} to {RATES[-1]:,} Hz"
                )
            _require_short_enough(sound.frames, sound.rate)
            yield sound


def _require_short_enough(frames: int, rate: int) -> None:
    if frames > MAX_HOURS * 3600 * rate:
        raise EgsflowError(f"it is longer than the limit of {MAX_HOURS} hours; split it")


def _scratch_file(stack: ExitStack) -> BinaryIO:
    return stack.enter_context(tempfile.TemporaryFile(buffering=0))


def _open_file(source: bytes, launch_dir: str, stack: ExitStack) -> tuple[BinaryIO, bool]:
    place = file_and_offset(source, launch_dir)
    if place is None:
        output = _scratch_file(stack)
        run_audio_pipe(os.fsdecode(source[:-1]), launch_dir, output)
        return output, True
    path, offset = place
    refuse_special_file(path)
    try:
        file = stack.enter_context(open(path, "rb", 0))  # noqa: SIM115
    except OSError as error:
        raise EgsflowError(error.strerror) from None
    if not offset:
        return file, False
    # A wav in an archive.
    size = 8 + int.from_bytes(os.pread(file.fileno(), 4, offset + 4), "little")
    os.sendfile((copy := _scratch_file(stack)).fileno(), file.fileno(), offset, size)
    return copy, False


def _copy_of(file: BinaryIO, stack: ExitStack) -> BinaryIO:
    file.seek(0)
    shutil.copyfileobj(file, copy := _scratch_file(stack))
    return copy


@contextmanager
def _with_soundfile(file: BinaryIO, head: bytes) -> Iterator[Sound]:
    def blocks(first: int = 0, count: int | None = None) -> Iterator[Samples]:
        if first:
            sound.seek(first)
        step, total = _BLOCK_VALUES // sound.channels, 0
        wanted = sound.frames - first if count is None else count
        # libsndfile's own conversion to floats takes several times as long as reading.
        kind = "int16" if sound.subtype == "PCM_16" else "float32"
        while total < wanted and len(block := sound.read(min(step, wanted - total), kind, True)):
            total += len(block)
            yield block if kind == "int16" else block * FULL_SCALE
        stated = containers.stated_frames(head, sound.format, sound.frames)
        if count is None and total < stated:
            raise containers.truncated(f"it has {total:,} of {stated:,} samples")

    try:
        # Its own descriptor, because libsndfile closes one that it cannot read.
        with soundfile.SoundFile(os.dup(file.fileno())) as sound:
            frames = sound.frames if sound.frames < 2**36 else 0  # As in a streamed FLAC file.
            is_exact = sound.format != "MP3" or containers.stated_frames(head, "MP3", frames) > 0
            yield Sound(sound.samplerate, sound.channels, frames, blocks, is_exact)
    except soundfile.LibsndfileError as error:
        raise EgsflowError(f"it cannot be decoded ({error.error_string.rstrip('.')})") from None


def require_decoders(sources: list[bytes]) -> None:
    if any(source[-4:].lower() in (b".m4a", b".aac") for source in sources):
        _require_pyav()


def _require_pyav() -> Any:
    try:
        import av
    except ImportError:
        raise SetupError(
            'm4a and AAC files need PyAV, the extra `m4a`: pip install ".[m4a]" in the clone'
        ) from None
    return av


@contextmanager
def _with_pyav(file: BinaryIO) -> Iterator[Sound]:
    av = _require_pyav()

    def decoded() -> Iterator[Samples]:
        planar, total = av.AudioResampler("fltp", frame_size=1 << 16), 0
        for frame in chain(container.decode(audio), [None]):
            for each in planar.resample(frame):
                # The last packet is padded, and only MP4 says by how much.
                block = each.to_ndarray().T[: max(frames - total, 0) if is_exact else None]
                total += len(block)
                yield block * FULL_SCALE
        if is_exact and total < frames - _AAC_DELAY:
            raise containers.truncated(f"it has {total:,} of {frames:,} samples")

    def blocks(first: int = 0, count: int | None = None) -> Iterator[Samples]:
        for block in decoded():
            yield block[max(first, 0) : None if count is None else max(first + count, 0)]
            first -= len(block)

    try:
        with av.open(file, "r") as container:
            if not container.streams.audio:
                raise EgsflowError("it holds no audio")
            audio = container.streams.audio[0]
            frames = round((audio.duration or 0) * audio.time_base * audio.rate)
            is_exact = frames > 0 and "mp4" in container.format.name
            yield Sound(audio.rate, audio.channels, frames, blocks, is_exact)
    except av.FFmpegError as error:
        raise EgsflowError(f"it cannot be decoded ({error.strerror})") from None


def resampled(blocks: Iterator[Samples], old_rate: float, new_rate: float) -> Iterator[Samples]:
    if old_rate == new_rate:
        yield from blocks
    elif (first := next(blocks, None)) is not None:
        converter = soxr.ResampleStream(old_rate, new_rate, *first.shape[1:] or [1])
        for block in chain([first], blocks):
            yield converter.resample_chunk(np.ascontiguousarray(block, np.float32))
        yield converter.resample_chunk(np.ascontiguousarray(first[:0], np.float32), last=True)


def read_channels(
    sound: Sound, channels: Sequence[int], rate: int, *span: int, by_way_of: int | None = None
) -> list[Spool]:
    """Decode once. `channels` rise. `span` is a first sample and a count, at the sound's rate.

    `by_way_of` is a rate to resample to first.
    """
    if channels[-1] >= sound.channels:
        raise EgsflowError(f"it has no channel {channels[-1]}; they are counted from 0")
    spools, blocks = [Spool() for _ in channels], sound.blocks(*span)
    if len(channels) < sound.channels:
        blocks = (block[:, channels] for block in blocks)
    first_rate = by_way_of or sound.rate
    blocks = resampled(blocks, sound.rate, first_rate)
    for block in resampled(blocks, first_rate, rate):
        if block.dtype != np.int16 and not abs(block).max(initial=0) < _LOUDEST:
            raise EgsflowError("it holds NaN or Inf, or samples far past full scale")
        for spool, samples in zip(spools, block.T, strict=True):
            spool.append(samples)
        _require_short_enough(len(spool), rate)
    if not len(spools[0]):
        raise EgsflowError("it is empty")
    return spools


def prefetch(source: bytes, launch_dir: str) -> None:
    """Have the disk fetch the start of a file that is due soon."""
    with suppress(OSError):
        path = os.path.join(os.fsencode(launch_dir), source)
        if not os.path.isfile(path):
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, _PREFETCHED_BYTES, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)
