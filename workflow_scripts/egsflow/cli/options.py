"""Kaldi's conventions for options."""

import signal
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def boolean(flag: str, default: bool, description: str) -> Callable[[F], F]:
    return click.option(
        flag, type=click.BOOL, default=default, metavar="true|false", help=description
    )


srand = click.option("--srand", default=0, help="The seed of the random choices.")


class KaldiProgram(click.Command):
    """Parses as Kaldi's programs do: `_` for `-` in flags, and a bare `--flag` for true."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for flag in ("--print-args", "--verbose"):
            self.params.append(click.Option([flag], hidden=True, expose_value=False))

    def invoke(self, ctx: click.Context) -> Any:
        """A scheduler's signal unwinds the stack, which removes unfinished files."""
        signals = (signal.SIGTERM, signal.SIGHUP)
        caught = [each for each in signals if signal.getsignal(each) == signal.SIG_DFL]
        for each in caught:
            signal.signal(each, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        finally:
            for each in caught:
                signal.signal(each, signal.SIG_DFL)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        booleans = {flag for each in self.params if each.type is click.BOOL for flag in each.opts}
        words = []
        for word, following in zip(args, [*args[1:], ""], strict=False):
            if word.startswith("--"):
                flag, equals, value = word.partition("=")
                word = flag.replace("_", "-") + equals + value
                if word in booleans and following.lower() not in ("true", "false"):
                    word += "=true"
            words.append(word)
        return super().parse_args(ctx, words)
