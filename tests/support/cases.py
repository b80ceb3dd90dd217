"""Sharing the cases of a slow test between `make test` and `make test-long`."""

import pytest


def long_after(count, cases):
    """The first `count` are quick, so that each of the test's assertions still runs there."""
    rows = [case if isinstance(case, tuple) else (case,) for case in cases[count:]]
    return [*cases[:count], *(pytest.param(*row, marks=pytest.mark.long) for row in rows)]
