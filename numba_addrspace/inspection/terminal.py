"""The report as a table. All that comes from a user's file is `Text`, and so never markup."""

import io
import sys
from collections.abc import Iterator

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from numba_addrspace.inspection.layout import Layout, Tally, printable
from numba_addrspace.types import AddressSpace

_STYLES = {
    AddressSpace.GENERIC: "bold red",
    AddressSpace.GLOBAL: "blue",
    AddressSpace.SHARED: "green",
    AddressSpace.CONSTANT: "magenta",
    AddressSpace.LOCAL: "yellow",
}
_WIDTH_OF_TEXT = 160


class ReportTable:
    """The heading, the lines that have accesses, the totals and the notes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def show(self) -> None:
        """Print the view: in colour on a terminal, and as plain text to a pipe or a file."""
        if sys.stdout.isatty():
            Console(highlight=False).print(self)
        else:
            encoding = sys.stdout.encoding or "utf-8"
            print(str(self).encode(encoding, "replace").decode(encoding))

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=_WIDTH_OF_TEXT, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        layout = self._layout
        rest = f"{layout.signature}: {layout.language} for {layout.target}"
        yield Text.assemble((printable(layout.kernel), "bold"), printable(rest), "\n")

        table = self._table(terse=False)
        fits = (
            Measurement.get(console, options.update_width(sys.maxsize), table).maximum
            <= options.max_width
        )
        yield table if fits else self._table(terse=True)

        notes = Table.grid(padding=(0, 1))
        notes.add_column(style="red", no_wrap=True)
        notes.add_column(overflow="fold")
        for number, (why, fix) in enumerate(layout.notes, 1):
            note = Text.assemble(
                printable(f"{why}."), (f"\nFix: {printable(fix)}." if fix else "", "dim")
            )
            notes.add_row(Text(f"[{number}]"), note)
        yield from ("", notes) if layout.notes else ()

    def _table(self, *, terse: bool) -> Table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        table.add_column("line", justify="right", style="dim", no_wrap=True)
        for title in ("source", *(column.title for column in self._layout.columns)):
            table.add_column(title, overflow="fold")
        for file, rows in self._layout.files(whole=False):
            table.add_row("", Text(file, "underline"))
            for line, source, cells in rows:
                accesses = (Text("\n").join(_group(g, terse) for g in cell) for cell in cells)
                table.add_row(str(line or ""), Text(source.strip()), *accesses)
        table.add_section()
        for label, figures in self._layout.totals():
            table.add_row(
                "", label, *figures, style="bold" if label.startswith("generic") else None
            )
        return table


def _group(group: Tally, terse: bool) -> Text:
    """Where room is short, leave it to the opcode and its colour to say what the access is."""
    return Text.assemble(
        (f"{group.times} x {group.instruction}", _STYLES[group.space]),
        ("" if terse else f" {group.description}", "dim"),
        (f" [{group.note}]" if group.note else "", "red"),
    )
