"""The words of a shell command, and the files that it seems to use.

`shlex` does all the tokenizing. Scripts and shell functions can hide other files.
"""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, NewType

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import parse_location

Word = NewType("Word", str)
"""It still shows where its quotes were. Read it with `text_of` or `pieces_of`."""

# These stand for the quotes in a Word. No decoded text holds them.
_SINGLE = "\ud800"
_DOUBLE = "\ud801"
_OPERATOR_CHARACTERS = "|;&<>()"
_WITHOUT_SYNTAX = re.compile(r"""([^ \t\r\n'"\\|;&<>()]+)""")
_TABLE = re.compile(r"((?:[a-z]+,)*(?:ark|scp)(?:,[a-z]+)*):(.+)", re.DOTALL)
_HIDING_PROGRAM = re.compile(
    r"\.|source|eval|cd|pushd|make|(ba|da|k|z)?sh|(python|perl|ruby)[\d.]*"
)


class Piece(NamedTuple):
    """A part of a word: what one pair of quotes holds, or what lies outside any."""

    text: str
    is_literal: bool
    """Whether single quotes keep the shell from expanding it."""


def text_of(word: Word) -> str:
    return word.replace(_SINGLE, "").replace(_DOUBLE, "")


def pieces_of(word: Word) -> Iterator[Piece]:
    for index, part in enumerate(word.split(_SINGLE)):
        if index % 2:
            yield Piece(part, is_literal=True)
            continue
        for inner_index, text in enumerate(part.split(_DOUBLE)):
            if text or inner_index % 2:
                yield Piece(text, is_literal=False)


def _lexer(text: str, operators: str = "") -> shlex.shlex:
    """shlex drops quotes without a trace, so each is followed by a mark that stays."""
    marked = text.replace("'", "'" + _SINGLE).replace('"', '"' + _DOUBLE)
    lexer = shlex.shlex(marked, posix=True, punctuation_chars=operators)
    lexer.whitespace_split = True
    lexer.commenters = ""
    return lexer


def _as_word(token: str) -> Word:
    """A quote that shlex has kept is only text, and loses its mark."""
    return Word(token.replace("'" + _SINGLE, "'").replace('"' + _DOUBLE, '"'))


def script_words(line: str) -> Iterator[Word]:
    """Of a line of a script, up to any comment. A backslash is left for the caller to judge."""
    lexer = _lexer(line)
    lexer.whitespace += ";"
    lexer.escape = ""
    try:
        for token in lexer:
            if token.startswith("#"):
                return
            yield _as_word(token)
    except ValueError:
        if not lexer.token.startswith("#"):
            raise EgsflowError("a quote is not closed") from None


def split_words(line: str) -> list[str]:
    """Of a line that has a shell's quoting, but none of its operators."""
    if not any(character in line for character in "'\"\\"):
        return line.split()
    try:
        return shlex.split(line)
    except ValueError:
        raise EgsflowError("a quote is not closed") from None


@lru_cache(4096)
def _template(shape: str) -> str:
    """The tokens of a command in which `%s` stands for each stretch without syntax."""
    try:
        tokens: list[str] = list(map(_as_word, _lexer(shape, _OPERATOR_CHARACTERS)))
    except ValueError:  # The shell will complain of the open quote.
        tokens = shape.split()
    return "\0".join(tokens)


def _tokens(command: str) -> list[str]:
    """Words and operators.

    shlex takes a microsecond for each character, and a table may have millions of commands.
    They differ in their names and numbers only, so it reads each shape once.
    """
    parts = _WITHOUT_SYNTAX.split(command)
    template = _template("%s".join(parts[::2]))
    return (template % tuple(parts[1::2])).split("\0")


def _words(command: str) -> list[str]:
    return [text_of(Word(token)) for token in _tokens(command) if token.strip(_OPERATOR_CHARACTERS)]


def input_words(command: str) -> list[Word]:
    """All words but those that name where `>` or `tee` writes."""
    words = []
    is_output = False
    for token in _tokens(command):
        if not token.strip(_OPERATOR_CHARACTERS):
            is_output = token.endswith((">", ">|"))
        elif is_output:
            is_output = token == "-a"
        elif token == "tee":
            is_output = True
        else:
            words.append(Word(token))
    return words


def programs_in(command: str) -> list[str]:
    """The first word of each simple command."""
    programs = []
    is_first = True
    for token in _tokens(command):
        if not token.strip(_OPERATOR_CHARACTERS):
            is_first = "<" not in token and ">" not in token
        elif is_first and "=" not in token:  # Variables may be set before it.
            programs.append(text_of(Word(token)))
            is_first = False
    return programs


def names_in(word: str) -> Iterator[tuple[str, str]]:
    """All that a word may mean as a file's name, in the commands that it quotes too.

    Each comes with the kind of table, such as `scp`, that it is a part of, or with "".
    """
    pending = [("", word)]
    while pending:
        kind, text = pending.pop()
        for name in _plain_names(text):
            yield kind, name
        option, equals, value = text.partition("=")
        if table := _TABLE.fullmatch(text):
            pending.append((table[1], table[2]))
        elif equals and _WITHOUT_SYNTAX.fullmatch(option):
            pending.append((kind, value))
        elif not _WITHOUT_SYNTAX.fullmatch(text):
            pending += [(kind, inner) for inner in _words(text) if inner != text]


def _plain_names(text: str) -> set[str]:
    """As in `a.wav,b.wav`, `a.ark:12[0:9]` and `concat:a.wav`."""
    names = {text, *text.split(",")}
    if ":" in text:
        names.update(text.split(":"))
        with suppress(EgsflowError):
            names.add(parse_location(os.fsencode(text)).source)
    return names - {""}


def paths_of(name: str, folder: str = "") -> list[str]:
    """What a shell in that folder may make of a name, quoted or not. They need not exist."""
    expanded = os.path.expandvars(os.path.expanduser(name))
    names = {name, expanded}
    if "*" in expanded or "?" in expanded or "[" in expanded:
        names.update(glob.glob(expanded, root_dir=folder or None))
    return [os.path.join(folder, each) for each in sorted(names)]


def _real_paths(name: str) -> set[str]:
    name = os.path.expandvars(os.path.expanduser(name))
    return set(map(os.path.realpath, glob.glob(name) or [name]))


def tables_named_in(command: str) -> set[tuple[str, str]]:
    """The kind, such as `ark,scp`, and the real path of each, in nested commands too."""
    tables = set()
    for match in filter(None, map(_TABLE.fullmatch, _words(command))):
        kind, names = match.groups()
        tables |= {(kind, path) for name in names.split(",") for path in _real_paths(name)}
        if "|" in names:
            tables |= tables_named_in(names)
    return tables


def files_named_in(command: str) -> set[str]:
    """The real paths of all that exist."""
    names = {name for word in _words(command) for _, name in names_in(word)}
    paths = {path for name in names for path in paths_of(name)}
    return set(map(os.path.realpath, filter(os.path.isfile, paths)))


def may_hide_files(command: str) -> bool:
    """Whether it may use files that it does not name, as a script or a computed name can."""
    if "$" in os.path.expandvars(command) or "`" in command:
        return True
    words = [text_of(word) for word in input_words(command)]
    names = map(os.path.basename, words)
    return any(map(_HIDING_PROGRAM.fullmatch, names)) or any(map(_is_script, words))


def _is_script(word: str) -> bool:
    """Any word may be run, as after `nice` or `timeout 60`."""
    path = shutil.which(os.path.expandvars(os.path.expanduser(word)))
    if not path or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return b"\0" not in file.read(80)  # That is how bash tells a script.


def redirected_to(command: str, with_logs: bool = True) -> set[str]:
    """The real paths of the files, present or future, that it plainly writes over."""
    if not with_logs:
        # Tokens would not tell `2>log` from `head -n 2 >file`.
        command = command.replace(" 2>>", " ").replace(" 2>", " ")
    tokens = _tokens(command)
    names = [token for before, token in pairwise(tokens) if before in (">", ">|", "&>", "tee")]
    names = [text_of(Word(name)) for name in names]
    names += [word.removeprefix("of=") for word in _words(command) if word.startswith("of=")]
    paths = {path for name in names if not name.startswith("/dev/") for path in _real_paths(name)}
    return {path for path in paths if os.path.isfile(path) or not os.path.exists(path)}
