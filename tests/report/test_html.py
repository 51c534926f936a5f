import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import foretrain
from foretrain.report.html import write_report
from foretrain.report.terminal import print_result

HOSTILE = ("<script>document.title='ran'</script>", "</svg><img src=x>", "$x^$ \x1b[31m[/bold]", "고양이 🐈")


@pytest.fixture(scope="module")
def forecast():
    """Of 200 classes that cannot be told apart, so that every part of the report has something to show."""
    random = np.random.default_rng(0)
    labels = np.concatenate([np.arange(1000) % 200, np.arange(400) % 4])
    data = foretrain.load(random.integers(256, size=(1400, 32, 32, 3), dtype=np.uint8), labels)
    named = replace(data, name=HOSTILE[0], classes=(*HOSTILE, *data.classes[4:]))
    return foretrain.estimate(named, effort="quick", cache=False)


def test_the_report_refers_to_nothing_outside_itself(forecast, tmp_path):
    write_report(forecast, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    targets = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert targets and all(target.startswith(("data:image/png", "#")) for target in targets)
    assert "The 25 most confused classes" in page
    assert "Seed: 0 · Effort: quick · Device: " in page and "False" not in page


def test_the_terminal_shows_names_as_text(forecast, capsys):
    print_result(replace(forecast, name=HOSTILE[2]))
    assert "$x^$ \ufffd[31m[/bold]" in capsys.readouterr().out


def test_a_narrow_terminal_wraps_at_spaces_before_it_cuts_a_name(forecast, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "Tomato___Spider_mites_Two-spotted_mite"
    hard = replace(forecast.hardest_classes[0], name=name, taken_for="a leaf with some early blight")
    print_result(replace(forecast, hardest_classes=[hard]))
    shown = capsys.readouterr().out
    assert name in shown and "blight" in shown
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_report_and_runs_nothing_from_it(forecast, tmp_path):
    report, picture = tmp_path / "report.html", tmp_path / "report.png"
    write_report(forecast, report)
    flags = ["headless", "disable-gpu", "no-first-run", "disable-background-networking", "disable-quic"]
    flags += ["disable-component-update", "disable-sync", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["dump-dom", f"screenshot={picture}", "window-size=900,1200"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    words = ["chromium", *(f"--{flag}" for flag in flags), report.as_uri()]
    tree = subprocess.run(words, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert "<title>&lt;script&gt;" in tree
    assert "<script" not in tree and '<img src="x"' not in tree
    assert tree.count("<svg") == 5
    with Image.open(picture) as image:
        chart_blue = (np.asarray(image.convert("RGB")) == (0x1F, 0x77, 0xB4)).all(2)
    assert chart_blue.sum() > 500
