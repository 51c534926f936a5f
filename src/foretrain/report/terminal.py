"""Draws a page in the terminal."""

import io
from itertools import zip_longest

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from foretrain.core.result import Finding, Result
from foretrain.core.text import printable
from foretrain.report.page import Block, Command, Heading, Headline, Paragraph, Table, page_of

_GAP = 2


def plain(text: str, style: str = "") -> Text:
    """Users' names stay text: neither Rich's markup nor the terminal's escapes act in them."""
    return Text(printable(text), style=style)


def as_text(result: Result) -> str:
    text = io.StringIO()
    print_result(result, Console(file=text, width=110, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def print_result(result: Result, console: Console | None = None) -> None:
    console = console or Console()
    console.width = min(console.width, 110)
    page = page_of(result)
    console.print(plain(page.title, "bold"))
    previous: Block | None = None
    for block in page.blocks:
        if (drawn := _draw(block, console.width)) is None:
            continue
        follows_closely = isinstance(previous, Heading) or type(previous) is type(block) is Finding
        if not follows_closely:
            console.print()
        console.print(drawn, soft_wrap=isinstance(block, Command))  # a broken line could not be pasted
        previous = block


def _draw(block: Block, width: int) -> RenderableType | None:
    match block:
        case Headline(label, value, detail):
            return Text.assemble(
                plain(label + (" " if label.endswith("?") else ": ")),
                plain(value, "bold green"),
                plain(f"  {detail}"),
            )
        case Heading(text):
            return plain(text, "bold")
        case Paragraph(text):
            return plain(text)
        case Command(text):
            return plain(f"  {text}", "cyan")
        case Finding(message, advice, warning):
            bullet = rich.table.Table.grid(padding=(0, 1))
            bullet.add_column()
            bullet.add_column(overflow="fold")
            words = Text.assemble(plain(message, "yellow" if warning else ""), " ", plain(advice, "dim"))
            bullet.add_row("!" if warning else "-", words)
            return bullet
        case Table():
            return _table(block, width)
    return None


def _table(block: Table, width: int) -> rich.table.Table:
    hidden = len(block.rows) - block.terminal_rows
    table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD if block.columns else None,
        show_header=bool(block.columns),
        show_edge=False,
        padding=(0, 1, 0, 0) if block.columns else (0, _GAP, 0, 0),  # the box adds a space of its own
        pad_edge=False,
        caption=f"and {hidden:,} more" if hidden > 0 else None,
        caption_justify="left",
    )
    names, rows = block.columns or ("", ""), block.rows[: block.terminal_rows]
    columns = list(zip_longest(names, *rows, fillvalue=""))
    for cells, fitted in zip(columns, _widths(columns, width - _GAP * (len(columns) - 1)), strict=True):
        table.add_column(plain(cells[0]), overflow="fold", max_width=fitted)
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def _widths(columns: list[tuple[str, ...]], room: int) -> list[int]:
    """Rich narrows the widest column, which cuts names and paths. Here all spaces are used up first."""

    def longest(cells: tuple[str, ...], separator: str | None) -> int:
        pieces = (piece for cell in cells for piece in plain(cell).plain.split(separator))
        return min(room, max([1, *map(cell_len, pieces)]))

    widths = [longest(cells, "\n") for cells in columns]
    words = [longest(cells, None) for cells in columns]
    for _ in range(sum(widths) - room):
        narrowed = max(range(len(widths)), key=lambda at: (widths[at] > words[at], widths[at]))
        widths[narrowed] -= 1
    return [max(1, width) for width in widths]
