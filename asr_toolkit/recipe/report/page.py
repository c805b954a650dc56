"""Filling in the page. The template escapes every value, so users' text stays text."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import jinja2

from asr_toolkit import __version__
from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path, write_text
from asr_toolkit.options import flag
from asr_toolkit.recipe.report.analysis import analyze
from asr_toolkit.recipe.report.charts import charts, read_log
from asr_toolkit.recipe.report.media import Clip, attention_plots

REPORT = "report.html"
AUDIO = "report_audio"  # beside the page, which people pass on
MAX_CLIPS = 40  # on a page, shared among its decodes


def write_report(experiment: Path, folders: Sequence[Path], data: Path, embed_audio: bool) -> Path:
    if not experiment.is_dir():
        raise UserError(f"{experiment} is not a folder. Name an experiment, such as exp/NAME.")
    folders = list(dict.fromkeys(folders))
    decodes = [analyze(folder, data, MAX_CLIPS // len(folders)) for folder in folders]
    log = read_log(experiment / "results/log")
    highest = max(decode.score[f"{decode.rate}_interval"][1] for decode in decodes) or 1
    unit = 10 ** math.floor(math.log10(highest))
    page = _template().render(
        name=experiment.resolve().name,
        version=__version__,
        decodes=decodes,
        rate_axis=unit * math.ceil(highest / unit),
        progress=log[-1] if log else None,
        charts=list(charts(log)),
        plots=attention_plots(experiment / "results/att_ws"),
        audio_folder=None if embed_audio else AUDIO,
    )
    clips = [each.clip for decode in decodes for each in decode.worst if each.clip.mp3]
    _keep_only(experiment / AUDIO, [] if embed_audio else clips)
    # A folder's name may hold bytes that aren't UTF-8.
    write_text(experiment / REPORT, page.encode(errors="replace").decode())
    return experiment / REPORT


def _keep_only(folder: Path, clips: Sequence[Clip]) -> None:
    wanted = {folder / clip.name: clip.mp3 for clip in clips}
    for path, content in wanted.items():
        with atomic_path(path) as partial:
            partial.write_bytes(content)
    for path in set(folder.glob(f"{'[0-9a-f]' * 16}.mp3")) - wanted.keys():
        path.unlink(missing_ok=True)
    with suppress(OSError):  # only if it is empty
        folder.rmdir()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        flag=flag,
        count="{:,}".format,
        counted=lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}",
        percent="{:.2f}".format,
        duration=lambda seconds: timedelta(seconds=round(seconds)),
    )
    return environment.get_template("page.html")
