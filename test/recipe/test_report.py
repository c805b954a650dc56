import base64
import io
import json
import math
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
import soundfile
from corpus_fixtures import tone, write_files, write_tone
from decode_folders import scored

from asr_toolkit.cli import main
from asr_toolkit.recipe.report import media

SCRIPT = '<script>document.title="ran"</script>'


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def find(self, name):
        """The descendants with this tag, class or id; all of them for *."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                names = child.attributes.get("class", "").split()
                found += [child] * (name in ("*", child.tag, child.attributes.get("id"), *names))
                found += child.find(name)
        return found

    @property
    def text(self):
        return " ".join(" ".join(getattr(c, "text", c) for c in self.children).split())


def parse(html):
    stack = [Element("", {})]

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            stack[-1].children.append(element := Element(tag, {k: v or "" for k, v in attributes}))
            stack.extend([] if tag in ("meta", "img") else [element])

        def handle_endtag(self, tag):
            assert tag in ("meta", "img") or stack.pop().tag == tag

        def handle_data(self, data):
            stack[-1].children.append(data)

    Reader().feed(html)
    return stack[0]


@pytest.fixture(autouse=True)
def recipe_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decode(pairs, data_set="test", folder="exp/decode"):
    note = {"data_set": data_set, "model": "model.best", "search": {"beam_size": 7}}
    return write_files(scored(Path(folder), pairs), {"conf/decode.json": json.dumps(note)})


def report(*arguments):
    assert main(["report", "exp", *map(str, arguments)]) == 0
    return parse(Path("exp/report.html").read_text())


def texts(page, name):
    return [element.text for element in page.find(name)]


def embedded(element):
    return base64.b64decode(element.attributes["src"].partition(";base64,")[2])


def write_log(entries):
    write_files(Path("exp/results"), {"log": json.dumps(entries)})


PAIRS = {
    "ann-1": ("one two three", "one two three"),
    "ann-2": ("one two", "one too"),
    "bob-1": ("four two five six seven", "uh four too five seven"),
}


def test_rates_speakers_confusions_and_alignments():
    page = report(decode(PAIRS))
    low, high = json.loads(Path("exp/decode/score.json").read_text())["wer_interval"]
    assert f"40.00% WER 95% interval {low:.2f} to {high:.2f}" in texts(page, "rates")[0]
    assert "model.best with --beam-size 7" in page.text
    speakers = [texts(row, "td") for row in page.find("speakers")[0].find("tr")[1:]]
    assert [(row[0], row[3]) for row in speakers] == [("bob", "60.00"), ("ann", "20.00")]
    confusions = [texts(page.find(f"of-{kind}")[0], "td") for kind in "SDI"]
    assert confusions == [["two → too", "2"], ["six", "1"], ["uh", "1"]]
    assert texts(page, "h4") == ["bob-1 3 errors in 5 words", "ann-2 1 error in 2 words"]
    worst = page.find("alignment")[0]
    assert [texts(worst, kind) for kind in "SDI"] == [["two too"], ["six –"], ["– uh"]]
    assert not page.find("curves") and not page.find("attention")


def test_a_script_without_spaces_is_aligned_by_character():
    page = report(decode({"u": ("我用 python", "我有 python")}))
    assert "33.33% MER" in page.text
    assert texts(page.find("alignment")[0], "S") == ["用 有"]


def test_a_perfect_decode_from_outside_a_recipe():
    page = report(scored(Path("exp/mine"), {"u": ("a", "a")}))
    assert "0.00% WER" in page.text and "No utterance has an error" in page.text


def test_curves_show_the_logs_figures_where_its_axes_say():
    write_log(
        [
            {"epoch": 0, "iteration": 5, "main/loss_trans": 1000.0, "main/acc": math.nan},
            {"epoch": 1, "iteration": 10, "main/loss_trans": 100.0, "validation/main/acc": 0.5},
            {"epoch": 2, "iteration": 20, "main/loss_trans": 1.0, "validation/main/acc": 1.0},
        ]
    )
    loss, accuracy = report(decode(PAIRS)).find("curves")[0].find("figure")
    assert texts(loss, "h3") == ["Transducer loss"]
    assert texts(accuracy, "legend") == ["validation 100"]
    assert texts(loss, "legend") == ["training 1"]
    xs, ys = (ticks(loss, axis) for axis in "xy")
    expected = [(xs[x], ys[y]) for x, y in ((0.5, 1000), (1, 100), (2, 1))]
    line = loss.find("main/loss_trans")[0].find("path")[0].attributes["d"]
    points = np.array(re.findall(r"[\d.]+", line), float).reshape(-1, 2)
    assert points == pytest.approx(np.array(expected))


def ticks(chart, axis):
    """Where each labelled value is."""
    marks = [e for e in chart.find("g") if e.attributes.get("id", "").startswith(f"{axis}tick")]
    return {float(e.text): float(e.find("use")[0].attributes[axis]) for e in marks if e.text}


def test_a_loss_of_any_name_is_drawn():
    write_log([{"epoch": 1, "iteration": 1, "main/loss": 2.0, "validation/main/loss_$mine": 1.0}])
    assert texts(report(decode(PAIRS)).find("curves")[0], "h3") == ["Loss", "loss_$mine"]


def test_attention_plots_are_the_last_epochs():
    plots = {"a%2Fb.ep.10.png": b"new", "a%2Fb.ep.9.png": b"old", "c.ep.9.png": b"old"}
    write_files(Path("exp/results/att_ws"), plots)
    section = report(decode(PAIRS)).find("attention")[0]
    assert texts(section, "h3") == ["a/b"]
    assert list(map(embedded, section.find("img"))) == [b"new"]


def test_audio_comes_from_segments_and_commands_and_lost_audio_is_noted():
    soundfile.write("two.wav", np.concatenate([tone(1, 8000, 300), tone(1, 8000, 900)]), 8000)
    write_tone(Path("long.wav"), media.MAX_SECONDS + 5)
    tables = {
        "wav.scp": "two two.wav\npiped cat two.wav |\nlong long.wav\ngone gone.wav\n",
        "segments": "u1 two 1 1.5\nu2 piped 0 1\nu3 long 0 -1\nu4 gone 0 1\n",
    }
    write_files(Path("sets/test"), tables)
    folder = decode({f"u{number}": ("a", "b") for number in range(1, 6)})
    rows = report(folder, "--data", "sets", "--embed-audio").find("article")
    for row, seconds, hertz in zip(rows, (0.5, 1, 30), (900, 300, 440), strict=False):
        samples, rate = soundfile.read(io.BytesIO(embedded(row.find("audio")[0])))
        assert len(samples) / rate == pytest.approx(seconds, abs=0.1)
        peak = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
        assert peak == pytest.approx(hertz, abs=5)
    assert "The first 30 of 35.0 seconds" in rows[2].text
    assert "gone.wav: no such audio file" in rows[3].text
    assert "doesn't have this utterance" in rows[4].text
    assert "data/test is not a data directory" in report(folder).text


def test_the_page_holds_audio_only_when_asked():
    write_tone(Path("a.wav"), 2)
    write_files(Path("data/test"), {"wav.scp": "u a.wav\n"})
    folder = decode({"u": ("a", "b")})
    [player] = report(folder).find("audio")
    assert "data:audio" not in Path("exp/report.html").read_text()
    clip = Path("exp", player.attributes["src"])
    assert soundfile.info(clip).duration == pytest.approx(2, abs=0.1)
    linked = clip.read_bytes()
    assert list(map(embedded, report(folder, "--embed-audio").find("audio"))) == [linked]
    assert not clip.parent.exists()


def test_slow_commands_dont_hold_up_the_page(monkeypatch):
    monkeypatch.setattr(media, "_PATIENCE", 0)
    write_files(Path("data/test"), {"wav.scp": "u1 false |\nu2 touch ran |\n"})
    first, second = report(decode({"u1": ("a", "b"), "u2": ("a", "b")})).find("article")
    assert "failed with status 1" in first.text and "took too long" in second.text
    assert not Path("ran").exists()


def test_the_page_stays_small_for_large_input():
    pairs = {f"s{number}-u": (f"a{number} b", f"c{number} b") for number in range(1500)}
    pairs["long"] = ("w " * 500 + "x " * 500, "w " * 500 + "y" * 5000)
    write_log([{"epoch": 0, "iteration": n, "main/loss": 1 / n} for n in range(1, 20_000)])
    page = report(decode(pairs))
    assert Path("exp/report.html").stat().st_size < 60_000
    assert "the worst 20 of 1,501" in page.text and "10 of the 1,501 with errors" in page.text
    assert page.find("alignment")[0].find("D")


def test_many_decodes_share_a_fixed_number_of_clips():
    names = [f"u{number}" for number in range(10)]
    write_tone(Path("a.wav"))
    write_files(Path("data/test"), {"wav.scp": "".join(f"{name} a.wav\n" for name in names)})
    first = decode(dict.fromkeys(names, ("a", "b")))
    page = report(*(shutil.copytree(first, f"exp/decode_{number}") for number in range(8)))
    assert (len(page.find("article")), len(page.find("audio"))) == (80, 40)
    assert "decode_7" in texts(page, "rates")[0]


def test_transcripts_ids_and_names_stay_text():
    name = '"><script>x</script>-1'
    write_files(Path("exp/results/att_ws"), {f"{quote(name, safe='')}.ep.1.png": b""})
    write_log([{"epoch": 1, "iteration": 1, 'main/"><script>': 1.0}])
    write_files(Path("data/<b>set"), {"wav.scp": f"{name} {SCRIPT}.wav\n"})
    page = report(decode({name: (f"{SCRIPT} &amp;", "{{7*7}} &amp;")}, "<b>set", "exp/<img src=x>"))
    assert not page.find("script") and len(page.find("img")) == 1
    assert texts(page.find("alignment")[0], "S") == [SCRIPT + " {{7*7}}"]
    assert texts(page.find("alignment")[0], "C") == ["&amp; &amp;"]
    assert "<b>set <img src=x>" in texts(page, "h2")
    assert page.find("img")[0].attributes["alt"].endswith('"><script>x</script>-1')
    links = [e.attributes.get(name) for e in page.find("*") for name in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links if link)
    assert not re.search(r"url\(|@import", texts(page, "style")[0])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("decode/hyp.trn", None, "exp/decode is not a scored decode: it has no hyp.trn"),
        ("decode/hyp.trn", "a (other)", "exp/decode: there are hypotheses with no reference"),
        ("decode/hyp.trn", "one (ann-1)", "exp/decode/hyp.trn lacks ann-2, bob-1"),
        ("decode/score.json", '{"version": 99}', "Score the decode again"),
        ("results/log", "[{", "exp/results/log:1: not valid JSON"),
        ("results/log", "[1]", "not a log of `asrtk train`"),
    ],
)
def test_a_damaged_file_is_named_and_the_old_page_stays(capsys, file, content, message):
    write_files(decode(PAIRS).parent, {"report.html": "old", file: content or ""})
    if content is None:
        Path("exp", file).unlink()
    assert main(["report", "exp", "exp/decode"]) == 1
    assert message in capsys.readouterr().err
    assert Path("exp/report.html").read_text() == "old"


def test_neither_torch_nor_matplotlib_is_imported():
    command = [sys.executable, "-X", "importtime", "-m", "asr_toolkit", "report", "exp"]
    imports = subprocess.run([*command, decode(PAIRS)], capture_output=True, text=True, check=True)
    assert "jinja2" in imports.stderr
    assert not re.search(r"\| +(torch|matplotlib)$", imports.stderr, re.MULTILINE)
