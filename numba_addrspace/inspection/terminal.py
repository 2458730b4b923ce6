"""The report as a table. All that comes from a user's file is `Text`, and so never markup."""

import io
import sys

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from numba_addrspace.inspection import layout as layouts
from numba_addrspace.inspection.layout import Layout, printable
from numba_addrspace.types import AddressSpace

_STYLES = {
    AddressSpace.GENERIC: "bold red",
    AddressSpace.GLOBAL: "blue",
    AddressSpace.SHARED: "green",
    AddressSpace.CONSTANT: "magenta",
    AddressSpace.LOCAL: "yellow",
}
_WIDTH = 160


def table(layout: Layout) -> RenderableType:
    """Return the heading, the lines that have accesses, the totals and the notes."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    grid.add_column("line", justify="right", style="dim", no_wrap=True)
    for title in ("source", *(column.title for column in layout.columns)):
        grid.add_column(title, overflow="fold")
    for index, (file, rows) in enumerate(layout.files(whole=False)):
        if index or file != printable(layout.functions[0].loc.filename):
            grid.add_row("", Text(file, "underline"))
        for line, source, cells in rows:
            grid.add_row(str(line or ""), Text(source.strip()), *map(_cell, cells))
    grid.add_section()
    for label, figures in layout.totals():
        grid.add_row("", label, *figures, style="bold" if label.startswith("generic") else None)

    notes = Table.grid(padding=(0, 1))
    notes.add_column(style="red")
    notes.add_column(overflow="fold")
    for number, (why, fix) in enumerate(layout.notes, 1):
        notes.add_row(
            Text(f"[{number}]"), Text(printable(f"{why}. Fix: {fix}." if fix else f"{why}."))
        )
    heading = Text.assemble(
        (printable(layout.kernel), "bold"),
        printable(f"{layout.signature}: {layout.language} for {layout.target}"),
        (f"\n{printable(layout.functions[0].loc.filename)}", "underline"),
    )
    return Group(heading, "", grid, "", notes) if layout.notes else Group(heading, "", grid)


def console() -> Console:
    """Return a console on standard output. A pipe or a file gets lines that need not wrap."""
    return Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else _WIDTH)


def as_text(renderable: RenderableType) -> str:
    """Return what a terminal would show, without colour."""
    text = io.StringIO()
    Console(file=text, width=_WIDTH, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _cell(groups: list[layouts.Group]) -> Text:
    return Text("\n").join(
        Text.assemble(
            (f"{group.times} x {group.instruction}", _STYLES[group.space]),
            (f" {group.description}", "dim"),
            (f" [{group.note}]" if group.note else "", "red"),
        )
        for group in groups
    )
