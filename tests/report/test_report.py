import html
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import corpora
from support.corpora import read_table, write_data_dir, write_table, write_tables_only
from support.running import ark_identities, build, ranges_of

pytestmark = pytest.mark.plots


def tags_in(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_report_shows_the_run(features):
    data = write_data_dir(
        "data", features | corpora.features_of_lengths({"zed-a": 25, "zed-b": 4}, dim=4)
    )
    write_table(
        data / "utt2num_frames",
        {k: int(n) + 2 * (k[0] == "s") for k, n in read_table(data / "utt2num_frames").items()},
    )
    egs = build(min_frames_per_utt=10, num_heldout_speakers=2, num_archives=30, num_repeats=1)
    page = (egs / "report.html").read_text()
    text = re.sub(r"\s+", " ", html.unescape(re.sub("<[^>]*>", " ", page)))

    train = read_table(egs / "temp/utt2num_frames.train")
    rows = [row for path in egs.glob("temp/ranges.*") for row in ranges_of(path)]
    seen = {
        (key, frame) for key, start, length, _ in rows for frame in range(start, start + length)
    }
    assert f"hold {len(seen) / sum(map(int, train.values())):.1%} of the training frames" in text
    assert f"touch {len({row[0] for row in rows}) / len(train):.1%} of" in text
    held_out = next(iter(read_table(egs / "heldout/spk2utt")))
    for expected in (
        "num_heldout_speakers 2 ",
        "moved back by up to 3 frames",
        "zed 1 utterance min_frames_per_utt is 10",
        "train archives its longest utterance there has 25 frames",
        f"{held_out} 7 utterances held out",
        f"egs.30 {read_table(egs / 'temp/archive_chunk_lengths')['30']} ",
    ):
        assert expected in text
    assert re.search(r"egs\.30 [\d.]+ s [\d,]+ MB", text)
    tags = tags_in(page)
    assert [tag for tag, _ in tags].count("svg") == 3
    links = [
        value for _, each in tags for name, value in each.items() if name.endswith(("href", "src"))
    ]
    assert all(link.startswith("#") for link in links)


def test_ids_and_paths_stay_text():
    evil = "<script>alert('&')</script>{{7*7}}$x^2$"
    write_tables_only(
        "data", {f"{evil}-u": 25} | {f"s{n}-u{k}": 50 for n in range(3) for k in range(5)}
    )
    page = (build(egs="<img src=x>") / "report.html").read_text()
    assert not {"script", "img"} & {tag for tag, _ in tags_in(page)}
    assert evil in html.unescape(page)


def test_it_stays_small_with_ten_thousand_speakers():
    names = [f"{number:05}{'&' * 100}" for number in range(10_000)]
    write_tables_only(
        "data",
        {f"{name}-{take}": 22 + 20 * (n % 7 == 0) for n, name in enumerate(names) for take in "ab"},
    )
    page = build(virtual=True, num_archives=3, frames_per_iter=10**6) / "report.html"
    assert page.stat().st_size < 2e6
    assert "These are 1,000 of" in page.read_text()


def test_a_deleted_report_comes_back_alone(data):
    before = ark_identities(build())
    Path("egs/report.html").unlink()
    assert ark_identities(build()) == before
    assert Path("egs/report.html").exists()


def test_it_counts_speakers_not_labels_and_names_those_never_drawn(data):
    write_table("map", {f"s{number}": number for number in range(50)})
    page = (build(label_map="map", num_archives=1, frames_per_iter=1) / "report.html").read_text()
    assert "<b>6</b>speakers" in page
    assert page.count("no example of it was drawn") == 5
