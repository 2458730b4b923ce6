"""Reports as HTML. It is built as a tree, so no text of a user's can become markup."""

from collections.abc import Sequence
from importlib import resources
from xml.etree.ElementTree import Element, SubElement, tostring

from numba_addrspace.inspection.advice import Advice
from numba_addrspace.inspection.layout import Grid, Layout, Tally, printable


def document(view: Element) -> str:
    """Return a whole page."""
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", name="color-scheme", content="light dark")
    _add(head, "title", view.findtext("h1", ""))
    SubElement(html, "body", style="margin: 0; display: grid; min-height: 100vh").append(view)
    return f"<!doctype html>\n{fragment(html)}\n"


def fragment(view: Element) -> str:
    """Return the same for a notebook, which has a page already."""
    return tostring(view, encoding="unicode", method="html")


def of_kernel(sass: Layout, ptx: Layout) -> Element:
    """Return the view of a kernel's report."""
    view = _view(sass.kernel)
    _add(view, "p", f"{sass.signature} for {sass.target}")
    for title, advice in sass.advice:
        _advice(view, advice, title)
    for layout in (sass, ptx):
        section = _section(
            view, f"Memory accesses in the {layout.language}", is_open=layout is sass
        )
        _table(_add(section, "div", kind="scroll"), layout)
        _notes(section, layout)
    return view


def of_run(advice: Sequence[Advice], grids: Sequence[Grid]) -> Element:
    """Return the view of a run's report."""
    view = _view("Memory requests of an emulated run")
    _advice(view, advice)
    for title, words, figures, rows in grids:
        table = SubElement(_add(_section(view, title), "div", kind="scroll"), "table")
        kinds = [""] * len(words) + ["figure"] * len(figures)
        head, body = SubElement(SubElement(table, "thead"), "tr"), SubElement(table, "tbody")
        for heading, kind in zip([*words, *figures, "source"], [*kinds, ""], strict=True):
            _add(head, "th", heading, kind)
        for cells in rows:
            row = _add(body, "tr", kind="request")
            for cell, kind in zip(cells, [*kinds, "source"], strict=True):
                _add(row, "td", cell, kind)
    return view


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes | ({"class": kind} if kind else {}))
    child.text = printable(text)
    return child


def _view(title: str) -> Element:
    # The other classes keep a notebook from taking a pair of dollar signs for mathematics.
    view = Element("div", {"class": "nas-report tex2jax_ignore mathjax_ignore"})
    SubElement(view, "style").text = resources.files(__package__).joinpath("page.css").read_text()
    _add(view, "h1", title)
    return view


def _section(parent: Element, title: str, *, is_open: bool = True) -> Element:
    section = SubElement(parent, "details", {"open": ""} if is_open else {})
    _add(section, "summary", title)
    return section


def _advice(parent: Element, advice: Sequence[Advice], build: str = "") -> None:
    of = f" for the {build} build" if build else ""
    if not advice:
        _add(parent, "p", f"No advice{of}.", "clean")
        return
    items = _add(_section(parent, f"Advice{of}, worst first"), "ul", kind="advice")
    for each in advice:
        item = SubElement(items, "li")
        heading = SubElement(item, "div")
        _add(heading, "b", each.kind, "kind").tail = " "
        _add(heading, "code", each.place, title=printable(each.file))
        _with_code(SubElement(item, "div"), f"{each.sentence}.")
        fix = SubElement(item, "div")
        _add(fix, "b", "Fix: ", "remedy")
        _with_code(fix, f"{each.fix}.")


def _table(parent: Element, layout: Layout) -> None:
    table = SubElement(parent, "table")
    heading = SubElement(SubElement(table, "thead"), "tr")
    for title in ("", "source", *(column.title for column in layout.columns)):
        _add(heading, "th", title)
    for file, rows in layout.files(whole=True):
        body = SubElement(table, "tbody")
        _add(_add(body, "tr", kind="file"), "th", file, colspan=str(len(heading)))
        for line, source, cells in rows:
            row = _add(body, "tr", kind="busy" if any(cells) else "")
            _add(row, "td", str(line or ""), "line")
            _add(row, "td", source, "source")
            for groups in cells:
                _cell(SubElement(row, "td"), groups)
    foot = SubElement(table, "tfoot")
    for label, figures in layout.totals():
        row = SubElement(foot, "tr")
        for tag, text in (("td", ""), ("th", label), *(("td", figure) for figure in figures)):
            _add(row, tag, text)


def _cell(cell: Element, groups: list[Tally]) -> None:
    for group in groups:
        access = _add(cell, "div", kind=f"access {group.space.name}")
        label = _add(access, "b", f"{group.times} \N{MULTIPLICATION SIGN} {group.instruction}")
        label.tail = f" {group.description} "
        if group.note:
            _add(access, "sup", str(group.note))


def _notes(parent: Element, layout: Layout) -> None:
    notes = SubElement(parent, "ol")
    for why, fix in layout.notes:
        note = SubElement(notes, "li")
        _with_code(note, f"{why}. ")
        if fix:
            _with_code(_add(note, "span", kind="fix"), f"Fix: {fix}.")


def _with_code(parent: Element, text: str) -> None:
    """Add text in which backticks enclose names."""
    for index, piece in enumerate(text.split("`")):
        _add(parent, "code" if index % 2 else "span", piece)
