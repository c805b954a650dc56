"""Filling in the page. The template escapes every value, so users' text stays text."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import jinja2

from asr_toolkit import __version__
from asr_toolkit.errors import UserError
from asr_toolkit.files import write_text
from asr_toolkit.options import flag
from asr_toolkit.recipe.report import curves
from asr_toolkit.recipe.report.analysis import analyze
from asr_toolkit.recipe.report.media import attention_plots

REPORT = "report.html"
MAX_CLIPS = 40  # on a page, shared among its decodes


def write_report(experiment: Path, folders: Sequence[Path], data: Path) -> Path:
    if not experiment.is_dir():
        raise UserError(f"{experiment} is not a folder. Name an experiment, such as exp/NAME.")
    folders = list(dict.fromkeys(folders))
    decodes = [analyze(folder, data, MAX_CLIPS // len(folders)) for folder in folders]
    log = curves.read_log(experiment / "results/log")
    highest = max(decode.score[f"{decode.rate}_interval"][1] for decode in decodes)
    page = _template().render(
        name=experiment.resolve().name,
        version=__version__,
        decodes=decodes,
        rate_axis=curves.round_marks(0, highest)[-1],
        progress=log[-1] if log else None,
        charts=curves.charts(log),
        chart_size=(curves.WIDTH, curves.HEIGHT),
        plots=attention_plots(experiment / "results/att_ws"),
    )
    # A folder's name may hold bytes that aren't UTF-8.
    write_text(experiment / REPORT, page.encode(errors="replace").decode())
    return experiment / REPORT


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
