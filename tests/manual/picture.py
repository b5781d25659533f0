"""Draws what a terminal showed as an SVG."""

import io
import re
from xml.etree import ElementTree

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

_COLUMNS = 104
_STYLES = {
    r"^[A-Z][^:\n]*:(?= |$)": "bold",
    r"^\$ .*": "bold cyan",
    r"  <- .*|^[1-9]\d* of \d+ frames .*": "bold bright_red",
    r"^0 of \d+ frames .*": "bold green",
}
# rich's template would have each reader fetch a font.
_TEMPLATE = re.sub(r"(?s)\s*@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT)
# Without this, some viewers drop the indentation.
_TEMPLATE = _TEMPLATE.replace("<svg ", '<svg xml:space="preserve" ')


def drawn(printed: str) -> str:
    text = Text(printed.rstrip())
    for pattern, style in _STYLES.items():
        text.highlight_regex(f"(?m){pattern}", style)
    console = Console(record=True, width=_COLUMNS, file=io.StringIO())
    console.print(text)
    return console.export_svg(title="clmin demo", code_format=_TEMPLATE, unique_id="demo")


def words_in(svg: str) -> list[str]:
    texts = ElementTree.fromstring(svg).iterfind(".//{*}g[@class='demo-matrix']/{*}text")
    return " ".join(each.text for each in texts).split()
