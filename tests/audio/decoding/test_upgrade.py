"""Which audio gives other samples than it did with an earlier release's decoder."""

import shutil
from pathlib import Path

import pytest

from egsflow.audio.decoding.upgrade import is_decoded_anew
from support.encoders import PLAIN, made, needs_encoders

pytestmark = needs_encoders

KEPT = [*PLAIN, "a.m4a", "alac.m4a", "a.aac"]


@pytest.mark.parametrize("name", [*KEPT, "adpcm.wav", "mp3.wav", "cbr.mp3", "a.ogg", "opus.mp4"])
def test_what_is_decoded_anew_goes_by_content(name):
    content = made(name, seconds=0.3).read_bytes()
    Path("lying.wav").write_bytes(content)
    for source in (name, "lying.wav", "cat lying.wav |"):
        assert is_decoded_anew(source.encode(), str(Path.cwd())) == (name not in KEPT)
    if name.endswith(".wav"):
        Path("a.ark").write_bytes(b"key " + content)
        assert is_decoded_anew(b"a.ark:4", ".") == (name not in KEPT)


def test_of_pipes_that_look_alike_one_is_run():
    here = str(Path.cwd())
    for number in range(21, 30):
        shutil.copy(made("16.wav", seconds=0.1), f"{number}.wav")
        assert not is_decoded_anew(b"echo >>runs; cat %d.wav |" % number, here)
    assert len(Path("runs").read_text()) <= 2
    shutil.copy(made("cbr.mp3"), "20.wav")
    assert is_decoded_anew(b"echo >>runs; cat 20.wav |", here)
    assert not is_decoded_anew(b"ffmpeg -i cbr.mp3 -f wav - |", here)
    assert is_decoded_anew(b"ffmpeg -i 16.wav -f mp3 - |", here)
    assert not is_decoded_anew(b"false |", here)
    assert not is_decoded_anew(b"gone.mp3", here)
