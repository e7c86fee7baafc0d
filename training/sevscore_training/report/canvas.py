"""Matplotlib figures as SVG to set inside a page."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, BLUE, ORANGE = "#1b2430", "#66707c", "#14558f", "#c4620a"


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", Path(__file__).with_name("figures.mplstyle")]), warnings.catch_warnings():
        # The browser sets the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def shades(count: int) -> list[tuple[float, float, float, float]]:
    """From light to dark, so that their order survives grey print and colour blindness."""
    return [matplotlib.colormaps["cividis"](0.92 - 0.88 * step / (count - 1)) for step in range(count)]


def svg(figure: Figure) -> Markup:
    out = StringIO()
    figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    text = out.getvalue()
    # Group ids would repeat across a page's figures.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))


class Panels:
    """Small plots that share their axes' labels. They also share one figure: making its ticks is most of the cost."""

    def __init__(self, x_label: str, y_label: str) -> None:
        self._figure = Figure((3.3, 2.5))
        self.axes: Axes = self._figure.add_axes((0.17, 0.17, 0.78, 0.79))
        self.axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        self.axes.set(xlabel=x_label, ylabel=y_label)
        # Fixed places spare matplotlib from measuring every tick's label.
        self.axes.xaxis.set_label_coords(0.5, -0.14)
        self.axes.yaxis.set_label_coords(-0.16, 0.5)

    def take(self, x_limits: tuple[float, float], y_limits: tuple[float, float]) -> Markup:
        """What was drawn since the last panel."""
        self.axes.set(xlim=x_limits, ylim=y_limits)
        picture = svg(self._figure)
        for artist in [*self.axes.lines, *self.axes.collections, *self.axes.patches]:
            artist.remove()
        return picture
