"""What every plot shares: style, fonts for users' text, class colours and saving."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache, wraps
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from nearkin.files.atomic import replacing
from nearkin.report.text import shorten

BLUE, GREY = "#2b6cb0", "#a0aab5"
_COLORS = (
    BLUE,
    "#e8790c",
    "#2a9d63",
    "#d1344b",
    "#8257c4",
    "#8a5a3c",
    "#df6fb6",
    "#17a9bd",
    "#a3a31c",
    "#4a5560",
)
_MARKERS = "o^sDvP"
_FONT = "DejaVu Sans"
_STYLE: Any = {
    "font.family": [_FONT, "sans-serif"],
    "font.size": 10,
    "text.usetex": False,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


def label(text: Any, limit: int = 30) -> str:
    """Users' text for a plot. Matplotlib would read what lies between dollar signs as a formula."""
    return shorten(str(text), limit).replace("$", r"\$")


def class_style(position: int) -> dict[str, Any]:
    """A colour and a marker, which together tell 60 classes apart."""
    return {
        "color": _COLORS[position % len(_COLORS)],
        "marker": _MARKERS[position // len(_COLORS) % len(_MARKERS)],
    }


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except OSError, RuntimeError:  # Matplotlib's list of fonts can be out of date.
        return frozenset()


def _families(texts: Iterable[str]) -> list[str]:
    """The usual font, then installed ones for the characters that it lacks."""
    families = [_FONT]
    lacking = set(map(ord, "".join(texts))) - _characters(font_manager.findfont(_FONT)) - {ord("\n")}
    fonts = [
        f for f in font_manager.fontManager.ttflist if f.style == "normal" and "Last Resort" not in f.name
    ]
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.weight != 400, font.name)):
        if not lacking:
            break
        if found := lacking & _characters(font.fname):
            families.append(font.name)
            lacking -= found
    return [*families, "sans-serif"]


def plot[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Decorate a function that makes a figure, to give it the shared style and the fonts that it needs."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE):
            figure = draw(*args, **kwargs)
            texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
        families = _families(text.get_text() for text in texts)
        for text in texts:
            text.set_fontfamily(families)
        return figure

    return styled


def render(figure: Figure, kind: str) -> bytes:
    """In SVG, text stays text, so that the reader's browser can supply any font that is missing here."""
    image = BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return image.getvalue()


def save_figure(figure: Figure, path: str) -> None:
    kind = Path(path).suffix.lower()[1:]
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"Cannot draw to {path}: the name must end in .png, .svg, .pdf or .jpg.")
    with replacing(path) as file:
        file.write(render(figure, kind))
