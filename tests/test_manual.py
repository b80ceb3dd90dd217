"""The manual's examples run as they stand."""

import ast
import errno
import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import make_audio
from egsflow.plan.settings import Settings
from support.audio import make_feats
from support.running import ROOT, build, run

PAGES = sorted((ROOT / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


@pytest.fixture
def clone():
    """What `make run` leaves."""
    make_audio.main("example/audio")
    make_feats("example/audio", "example/feats")
    shutil.copytree(ROOT / "example/data", "example/data")
    shutil.copytree(ROOT / "tests/samples", "tests/samples")
    Path("exp").mkdir()
    build("example/feats", "example/egs", **vars(Settings()))


@pytest.mark.parametrize("page", ["tools.md", "egs-directory.md", "sampling.md", "audio.md"])
def test_the_commands_work(clone, page):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert "egsflow: " in run(
        "bash", "-ec", "".join(blocks(page, "sh")), env=os.environ | {"PATH": path}
    )


def test_the_python_examples_work(clone):
    has_torch = importlib.util.find_spec("torch")
    code = "".join(
        block for block in blocks("python.md", "python") if has_torch or "torch" not in block
    )
    assert "Arc(source=0" in run(sys.executable, "-c", code)
    assert Path("exp/frames.ark").exists()


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_message_that_troubleshooting_quotes_exists():
    texts = [os.strerror(number) for number in errno.errorcode]
    for path in (ROOT / "workflow_scripts").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                parts = getattr(node, "values", [node])
                texts.append(
                    "".join(str(p.value) if isinstance(p, ast.Constant) else "..." for p in parts)
                )
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    quoted = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    assert len(quoted) > 25
    patterns = {each: re.escape(each).replace(re.escape("..."), ".*") for each in quoted}
    assert [m for m, p in patterns.items() if not any(re.search(p, text) for text in texts)] == []
