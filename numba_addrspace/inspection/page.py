"""The report as HTML. It is built as a tree, so no text of a user's can become markup."""

from importlib import resources
from xml.etree.ElementTree import Element, SubElement, tostring

from numba_addrspace.inspection.layout import Layout, Tally, printable


def document(sass: Layout, ptx: Layout) -> str:
    """Return a whole page."""
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", name="color-scheme", content="light dark")
    _add(head, "title", f"{sass.kernel}: memory accesses")
    SubElement(html, "body", style="margin: 0").append(_report(sass, ptx))
    return f"<!doctype html>\n{tostring(html, encoding='unicode', method='html')}\n"


def fragment(sass: Layout, ptx: Layout) -> str:
    """Return the same for a notebook, which has a page already."""
    return tostring(_report(sass, ptx), encoding="unicode", method="html")


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes | ({"class": kind} if kind else {}))
    child.text = printable(text)
    return child


def _report(sass: Layout, ptx: Layout) -> Element:
    # The other classes keep a notebook from taking a pair of dollar signs for mathematics.
    report = Element("div", {"class": "nas-report tex2jax_ignore mathjax_ignore"})
    SubElement(report, "style").text = resources.files(__package__).joinpath("page.css").read_text()
    _add(report, "h1", sass.kernel)
    _add(report, "p", f"{sass.signature} for {sass.target}")
    for layout in (sass, ptx):
        view = SubElement(report, "details", {"open": ""} if layout is sass else {})
        _add(view, "summary", f"Memory accesses in the {layout.language}")
        _table(_add(view, "div", kind="scroll"), layout)
        _notes(view, layout)
    return report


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
