"""Reports and advice in a terminal. A user's text is always `Text`, and so never markup."""

import io
import sys
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numba_addrspace.inspection.advice import Advice
from numba_addrspace.inspection.layout import Grid, Layout, Tally, printable
from numba_addrspace.types import AddressSpace

_STYLES = {
    AddressSpace.GENERIC: "bold red",
    AddressSpace.GLOBAL: "blue",
    AddressSpace.SHARED: "green",
    AddressSpace.CONSTANT: "magenta",
    AddressSpace.LOCAL: "yellow",
    AddressSpace.CLUSTER: "cyan",
}
_WIDTH_OF_TEXT = 160


def print_plain(text: str) -> None:
    """Print text, with a question mark for each character that standard output cannot take."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


class _Printable:
    """What rich can print, and `print` too."""

    def show(self) -> None:
        """Print the view: in colour on a terminal, and as plain text to a pipe or a file."""
        if sys.stdout.isatty():
            Console(highlight=False).print(self)
        else:
            print_plain(str(self))

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=_WIDTH_OF_TEXT, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        raise NotImplementedError


class AdviceList(_Printable):
    """Each piece of advice as a compiler would give it, with its fix below."""

    def __init__(self, advice: Sequence[Advice], title: str = "") -> None:
        self._advice, self._title = advice, title

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        of = f" for the {self._title} build" if self._title else ""
        yield Text(f"Advice{of}, worst first:" if self._advice else f"No advice{of}.", "bold")
        for each in self._advice:
            yield Text.assemble(printable(f"{each.place}: "), (each.kind, "bold yellow"))
            body = Text.assemble(printable(f"{each.sentence}."), "\n", ("Fix: ", "bold green"))
            yield Padding.indent(body.append(printable(f"{each.fix}.")), 4)


class RunTables(_Printable):
    """The advice on a run, and its requests."""

    def __init__(self, advice: Sequence[Advice], grids: Sequence[Grid]) -> None:
        self._advice, self._grids = advice, grids

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        yield AdviceList(self._advice)
        for title, words, figures, rows in self._grids:
            table = Table(box=None, pad_edge=False)
            for heading in *words, *figures:
                table.add_column(
                    heading, justify="right" if heading in figures else "left", no_wrap=True
                )
            table.add_column("source", overflow="fold")
            for row in rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            yield from ("", Text(f"{title}:", "bold"), table)


class ReportTable(_Printable):
    """The heading, the advice, the lines that have accesses, the totals and the notes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        layout = self._layout
        rest = f"{layout.signature}: {layout.language} for {layout.target}"
        yield Text.assemble((printable(layout.kernel), "bold"), printable(rest), "\n")
        for title, advice in layout.advice:
            yield from (AdviceList(advice, title), "")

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
