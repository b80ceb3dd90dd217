"""The scripts that the pipes of wav.scp run. An edit of one changes the audio."""

import os
import shlex
import subprocess
import sys
from functools import cache, lru_cache

from egsflow.kaldi.io.commands import input_words, programs_in, text_of
from egsflow.kaldi.io.filenames import UNDER_PATH_SH

_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".awk")
# What is installed there changes with the system, and not with the recipe.
_INSTALLED = ("/bin/", "/sbin/", "/usr/", f"{sys.prefix}/")
_LONGEST_SCRIPT = 1 << 20


class ScriptFinder:
    def __init__(self, launch_dir: str) -> None:
        self._launch_dir = launch_dir
        self._behind_program = cache(self._scripts_of_program)
        self._behind_argument = lru_cache(1000)(self._scripts_of_argument)

    def scripts_of(self, command: str) -> list[str]:
        """Their absolute paths, with those of the scripts that they name in turn."""
        found = [path for name in programs_in(command) for path in self._behind_program(name)]
        if any(suffix in command for suffix in _SUFFIXES):
            names = map(text_of, input_words(command))
            found += [path for name in names for path in self._behind_argument(name)]
        return found

    def _scripts_of_argument(self, name: str) -> list[str]:
        path = os.path.join(self._launch_dir, name)
        return self._with_those_it_names(path) if name.endswith(_SUFFIXES) else []

    def _scripts_of_program(self, name: str) -> list[str]:
        path = os.path.join(self._launch_dir, name if "/" in name else self._looked_up(name))
        is_installed = "/" not in name and path.startswith(_INSTALLED)
        return [] if is_installed else self._with_those_it_names(path)

    def _looked_up(self, name: str) -> str:
        """As the pipe's shell would. A function can only have come from path.sh."""
        quoted = shlex.quote(name)
        question = (
            f"if declare -F {quoted} >/dev/null; then echo path.sh; else type -P {quoted}; fi"
        )
        answer = subprocess.run(
            ["bash", "-c", UNDER_PATH_SH + question],
            cwd=self._launch_dir,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        return os.fsdecode(answer.stdout.rstrip(b"\n"))

    def _with_those_it_names(self, script: str) -> list[str]:
        """Nothing if it is no script."""
        found: list[str] = []
        pending = [script]
        while pending:
            path = os.path.normpath(pending.pop())
            if path in found or not (text := _script_text(path)):
                continue
            found.append(path)
            words = (text_of(word) for line in text.splitlines() for word in input_words(line))
            for name in filter(lambda word: word.endswith(_SUFFIXES), words):
                beside = os.path.join(os.path.dirname(path), os.path.basename(name))
                pending += [os.path.join(self._launch_dir, name), beside]
        return found


def _script_text(path: str) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        content = file.read(_LONGEST_SCRIPT)
    return "" if b"\0" in content else os.fsdecode(content)
