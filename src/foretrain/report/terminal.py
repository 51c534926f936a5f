"""Draws a page in the terminal."""

import re

import rich.box
import rich.table
from rich.console import Console, RenderableType
from rich.text import Text

from foretrain.core.result import Finding, Result
from foretrain.report.page import Block, Heading, Headline, Paragraph, Table, page_of

_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Users' names stay text: neither Rich's markup nor the terminal's escapes act in them."""
    return Text(_CONTROL_CHARACTERS.sub("\ufffd", text), style=style)


def print_result(result: Result) -> None:
    console = Console()
    console.width = min(console.width, 110)
    page = page_of(result)
    console.print(plain(page.title, "bold"))
    previous: Block | None = None
    for block in page.blocks:
        if (drawn := _draw(block)) is None:
            continue
        follows_closely = isinstance(previous, Heading) or type(previous) is type(block) is Finding
        if not follows_closely:
            console.print()
        console.print(drawn)
        previous = block


def _draw(block: Block) -> RenderableType | None:
    match block:
        case Headline(label, value, detail):
            return Text.assemble(plain(f"{label}: "), plain(value, "bold green"), plain(f"  {detail}"))
        case Heading(text):
            return plain(text, "bold")
        case Paragraph(text):
            return plain(text)
        case Finding(message, advice, warning):
            bullet = rich.table.Table.grid(padding=(0, 1))
            bullet.add_column()
            bullet.add_column(overflow="fold")
            words = Text.assemble(plain(message, "yellow" if warning else ""), " ", plain(advice, "dim"))
            bullet.add_row("!" if warning else "-", words)
            return bullet
        case Table():
            return _table(block)
    return None


def _table(block: Table) -> rich.table.Table:
    hidden = len(block.rows) - block.terminal_rows
    table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD if block.columns else None,
        show_header=bool(block.columns),
        show_edge=False,
        pad_edge=False,
        caption=f"and {hidden:,} more" if hidden > 0 else None,
        caption_justify="left",
    )
    for name in block.columns or ("", ""):
        table.add_column(plain(name), overflow="fold")
    for row in block.rows[: block.terminal_rows]:
        table.add_row(*map(plain, row))
    return table
