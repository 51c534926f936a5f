"""Draws a page as one self-contained HTML file."""

import base64
import html
import io
import math
import os
import warnings
from collections.abc import Iterator

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from foretrain.core.files import replacing
from foretrain.core.result import Result
from foretrain.core.version import __version__
from foretrain.report.page import Chart, page_of

_CHART_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "text.parse_math": False,  # a class may be named "$5"
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def to_html(result: Result) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("foretrain.report"), autoescape=True)
    templates.filters.update(svg=_svg, png=_png, kind=lambda block: type(block).__name__)
    return templates.get_template("page.html").render(
        page=page_of(result), settings=_settings(result), version=__version__
    )


def _settings(result: Result) -> Iterator[str]:
    """In words, without those that are off."""
    for key, value in {"seed": result.seed, **result.settings}.items():
        name = key.replace("_", " ").capitalize()
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value)) or None
        if value is not None and value is not False:
            yield f"{name}: {'yes' if value is True else value}"


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text(to_html(result), encoding="utf-8", errors="replace")


def notebook_html(result: Result) -> str:
    """In a frame, so that the report's styles leave the notebook alone."""
    page = html.escape(to_html(result))
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:720px;border:0"></iframe>'


def _svg(chart: Chart) -> Markup:
    drawing = io.StringIO()
    with matplotlib.rc_context(_CHART_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=chart.inches, layout="constrained")
        chart.draw(figure.add_subplot())
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    document = drawing.getvalue()
    return Markup(document[document.index("<svg") :])


def _png(pixels: bytes) -> str:
    encoded = io.BytesIO()
    Image.frombytes("RGB", (math.isqrt(len(pixels) // 3),) * 2, pixels).save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()
