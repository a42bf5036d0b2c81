"""A report's parts, and their Markdown, HTML and LaTeX. Users' text stays text in all three."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from tabulate import tabulate

from rolemask_common.basics.errors import printable
from rolemask_common.storage.files import atomic_write, write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOCUMENT_FILES = ("report.md", "report.html", "figures")
"""What `Document.write` makes."""


@dataclass
class Text:
    title: str
    lines: list[str]


@dataclass
class Table:
    """The first `labels` columns name a row, and the others hold figures."""

    key: str
    title: str
    header: list[str]
    rows: list[list[str]]
    text: str = ""
    labels: int = 1
    bold: Collection[tuple[int, int]] = ()
    """In LaTeX, the cells at these rows and columns."""
    quotes_texts: bool = False
    """Such a table stays in the user's own folder."""


@dataclass
class Figure:
    key: str
    title: str
    draw: Callable[[Axes], None]
    text: str = ""
    height: float = 3.0

    def render(self, kind: str) -> bytes:
        import matplotlib
        from matplotlib.figure import Figure as Canvas

        style = {
            # As text, Japanese is drawn with the reader's own fonts.
            "svg.fonttype": "none",
            "svg.hashsalt": self.key,
            "text.parse_math": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.formatter.useoffset": False,
            "font.size": 9,
        }
        image = io.BytesIO()
        with matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            canvas = Canvas(figsize=(7.5, self.height), layout="constrained")
            self.draw(canvas.subplots())
            canvas.savefig(image, format=kind, dpi=150, metadata={"Date": None})
        # Control characters in a label would make the XML unreadable.
        return printable(image.getvalue().decode()).encode() if kind == "svg" else image.getvalue()

    @cached_property
    def svg(self) -> bytes:
        return self.render("svg")

    @property
    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()

    def save(self, folder: Path, kind: str = "svg") -> Path:
        path = folder / "figures" / f"{self.key}.{kind}"
        with atomic_write(path) as scratch:
            scratch.write_bytes(self.svg if kind == "svg" else self.render(kind))
        return path


@dataclass
class Piece:
    """A stretch of a sentence. `heat` runs from -1 (blue) to 1 (red); a `tag` is drawn under it."""

    text: str
    heat: float = 0.0
    hint: str = ""
    tag: str = ""
    bold: bool = False
    anchor: str = ""
    """A name for this place in the page, which another piece's `link` may give."""
    link: str = ""

    @property
    def colour(self) -> tuple[int, int, int]:
        full = (239, 108, 96) if self.heat > 0 else (110, 165, 235)
        red, green, blue = (round(255 + (c - 255) * min(1, abs(self.heat))) for c in full)
        return red, green, blue


@dataclass
class Sentences:
    title: str
    sentences: list[list[Piece]]
    text: str = ""


Part = Text | Table | Figure | Sentences


@dataclass
class Document:
    title: str
    parts: list[Part] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        for part in self.parts:
            if isinstance(part, Figure):
                part.save(folder)
        write_text(folder / "report.md", self.markdown())
        write_text(folder / "report.html", self.html())

    def html(self) -> str:
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        return printable(environment.get_template("page.html").render(document=self)) + "\n"

    def markdown(self) -> str:
        blocks = [f"# {_markdown(self.title)}"]
        for part in self.parts:
            blocks.append(f"## {_markdown(part.title)}")
            if isinstance(part, Text):
                blocks.append("\n".join(f"- {_markdown(line)}" for line in part.lines))
                continue
            if isinstance(part, Table):
                blocks.append(markdown_table(part))
            elif isinstance(part, Figure):
                blocks.append(f"![{_markdown(part.title)}](figures/{part.key}.svg)")
            else:
                blocks += ["> " + "".join(map(_marked, pieces)) for pieces in part.sentences]
                blocks.append("Bold stands for red here; report.html has the colours.")
            blocks.append(_markdown(part.text))
        return "\n\n".join(filter(None, blocks)) + "\n"


def plain_text(parts: Sequence[Part]) -> str:
    """The sentences and the tables, for a terminal."""
    blocks = []
    for part in parts:
        if isinstance(part, Text):
            blocks += [part.title, "\n".join(part.lines)]
        elif isinstance(part, Table):
            blocks += [part.title, markdown_table(part, escape=False)]
    return "\n\n".join(filter(None, blocks))


def markdown_table(table: Table, escape: bool = True) -> str:
    """Padded, so that it also reads well in a terminal."""
    rows = [[_markdown(c) if escape else c for c in row] for row in (table.header, *table.rows)]
    sides = ["left" if number < table.labels else "right" for number in range(len(table.header))]
    return tabulate(rows[1:], rows[0], "pipe", colalign=sides, disable_numparse=True)


def latex_table(table: Table) -> str:
    def line(cells: list[str], row: int = -1) -> str:
        texts = enumerate(map(_latex, cells))
        marked = (rf"\textbf{{{t}}}" if (row, n) in table.bold else t for n, t in texts)
        return " & ".join(marked) + r" \\"

    header, rows = line(table.header), [line(cells, n) for n, cells in enumerate(table.rows)]
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        rf"\caption{{{_latex(f'{table.title}. {table.text}')}}}",
        rf"\label{{tab:{table.key}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    plain = (
        printable(re.sub(r"[ \t\r\n]+|[^\S\x00-\x9f]+", " ", text))
        .replace("&", "&amp;")
        .replace("<", "&lt;")
    )
    return re.sub(r"[\\`*_\[\]|#~$>]", lambda match: "\\" + match[0], plain)


def _marked(piece: Piece) -> str:
    text = _markdown(piece.text)
    return f"<b>{text}</b>" if piece.heat > 0 else text


_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},
        **{character: f"${character}$" for character in "<>|"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        "×": r"$\times$",
        "†": r"$^\dagger$",
        "–": "--",
        "\n": " ",
    }
)


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)
