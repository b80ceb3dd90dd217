"""Test audio, written by the programs that people use: ffmpeg, sox, lame and flac."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.audio import speech, write_sound

needs_encoders = pytest.mark.skipif(
    not all(map(shutil.which, ["ffmpeg", "sox", "lame", "flac"])),
    reason="ffmpeg, sox, lame and flac are not all on PATH",
)

FF = "ffmpeg -nostdin -v error -y -i in.wav"
# By the name of the file that each command writes. All of these can tell that their end is lost.
TELLING = {
    "8.wav": "sox -R in.wav -b 8 $out",
    "16.wav": "sox in.wav $out",
    "24.wav": "sox in.wav -b 24 $out",
    "float.wav": f"{FF} -c:a pcm_f32le $out",
    "ulaw.wav": f"{FF} -c:a pcm_mulaw $out",
    "adpcm.wav": f"{FF} -c:a adpcm_ms $out",
    "mp3.wav": f"{FF} -c:a libmp3lame $out",
    "a.rf64": f"{FF} -rf64 always -f wav $out",
    "a.w64": f"{FF} $out",
    "a.aiff": "sox in.wav $out",
    "a.au": "sox in.wav $out",
    "a.caf": f"{FF} $out",
    "alac.caf": f"{FF} -c:a alac $out",
    "16.sph": "sox in.wav $out",
    "24.sph": "sox in.wav -b 24 $out",
    "ulaw.sph": "sox -R in.wav -e u-law $out",
    "a.flac": "flac -s in.wav -o $out",
    "24.flac": "sox in.wav -b 24 $out",
    "streamed.flac": f"{FF} -f flac - | cat >$out",
    "flac.oga": "flac -s --ogg in.wav -o $out",
    "a.wv": f"{FF} $out",
    "cbr.mp3": "lame --quiet -b 64 in.wav $out",
    "vbr.mp3": "lame --quiet -V 5 --add-id3v2 --tt title in.wav $out",
    "checksums.mp3": "lame --quiet -p -b 64 in.wav $out",
    "a.ogg": f"{FF} $out",
    "opus.opus": f"{FF} $out",
    "opus.webm": f"{FF} $out",
    "opus-from-a-browser.wav": f"{FF} -live 1 -f webm - | cat >$out",
    "opus.mp4": f"{FF} -c:a libopus $out",
    "a.m4a": f"{FF} $out",
    "index-first.m4a": f"{FF} -movflags +faststart $out",
    "fragments.m4a": f"{FF} -movflags empty_moov -frag_duration 500000 $out",
    "alac.m4a": f"{FF} -c:a alac $out",
    "video.mp4": f"{FF} -f lavfi -i color=s=16x16:d=1 -c:v mpeg4 $out",
    "a.aac": f"{FF} $out",
    "tagged.aac": f"{FF} -write_id3v2 1 -metadata title=x $out",
    "a.wma": f"{FF} $out",
}
FORMS = TELLING | {
    "no-header.mp3": "lame --quiet -t -V 4 in.wav $out",
    "titled.mp3": f"{FF} -write_xing 0 -metadata title=Information $out",
    "a.mp2": f"{FF} $out",
}
PLAIN = ["8.wav", "16.wav", "24.wav", "float.wav", "ulaw.wav", "a.aiff", "16.sph", "a.flac"]


def shell(command):
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True).stdout


def made(name, rate=16000, channels=1, seconds=5, command=None):
    """By default, past one block of FFmpeg's samples. The channels differ."""
    voices = [np.resize(speech(each, seconds=4), round(seconds * rate)) for each in range(channels)]
    write_sound("in.wav", np.stack(voices, axis=1), rate)
    shell(f"out={name}; {command or FORMS[name]}")
    return Path(name)
