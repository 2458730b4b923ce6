"""The manual's examples run, its links resolve, and its reference matches the code.

A page's blocks run from the top, in one namespace and one directory, which has `examples/`.

- A `python` block whose first line is `# name.py` is also saved under that name. If the page runs
  it with `python name.py`, it is only saved.
- A `diff` block whose first line is `--- name.py` is one hunk, and is applied to that saved file.
- An `sh` block's lines run in bash, and must exit with 0. Those in `NOT_RUN` are left out. A block
  that ends in `# exits with N` must exit with N, and its standard error counts as printed.
- A `text` block straight after a `python` or `sh` block is what that prints, apart from spacing,
  file names and line numbers. `...` stands for anything. To show an exception, catch and print it.
- A block that imports CuPy or PyTorch, or says `# needs a GPU`, runs only on one.
- A block that imports numba-cuda-mlir runs only where that is installed.

CONTRIBUTING.md has its links and `make` targets checked, but its blocks are not run.
"""

import contextlib
import importlib.util
import inspect
import io
import operator
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import numba_addrspace as nas
from benchmarks import tutorial
from numba_addrspace import algorithms, cli
from tests.support import ROOT, launches, python
from tests.tiers import covering

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *ROOT.glob("CONTRIBUTING.md")]
API = ROOT / "docs" / "api.md"
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```$(?:\n+```text\n(?P<output>.*?)^```$)?", re.M | re.S
)
# Set-up, too slow, or interactive. tests/debugger drives cuda-gdb.
NOT_RUN = ("make ", "pip install ", "source ", "cuda-gdb ")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def steps(page):
    return [block for block in BLOCK.finditer(page.read_text()) if block["language"] != "text"]


def prose(page):
    return BLOCK.sub("", page.read_text())


def line_of(block):
    return block.string.count("\n", 0, block.start("code")) + 1


def commands(block):
    lines = block["code"].replace("\\\n", "").splitlines()
    return [line for line in lines if line and not line.startswith(NOT_RUN)]


def has_work(page):
    return any(block["language"] != "sh" or commands(block) for block in steps(page))


def can_run(block, backend):
    if "numba_cuda_mlir" in block["code"] and not importlib.util.find_spec("numba_cuda_mlir"):
        return False
    libraries = re.findall(r"^(?:import|from) (cupy|torch)\b", block["code"], re.M)
    if backend == "emulator":
        return not libraries and "# needs a GPU" not in block["code"]
    return all(map(importlib.util.find_spec, libraries))


def run_python(block, page, module):
    if saved := re.match(r"# (\w+\.py)\n", block["code"]):
        Path(saved[1]).write_text(block["code"])
        if f"\npython {saved[1]}" in block.string:
            return ""
    # Padded, so that tracebacks and Numba's messages give the page's own lines.
    code = compile("\n" * (line_of(block) - 1) + block["code"], str(page), "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, vars(module))
    return printed.getvalue()


def apply_diff(block):
    header, _, diff = block["code"].partition("\n")
    file = Path(header.removeprefix("--- "))
    file.write_text(tutorial.patched(file.read_text(), diff))


def run_shell(block, backend):
    hardware = {"CUDA_VISIBLE_DEVICES": ""} if backend == "emulator" else {}
    # bash is given this interpreter as $0.
    script = "\n".join(['python() { "$0" "$@"; }', *commands(block)])
    bash = ["bash", "-e", "-o", "pipefail", "-c", script]
    result = python(under=bash, cwd=Path.cwd(), COLUMNS="100", **hardware)
    failure = re.search(r"# exits with (\d+)$", block["code"])
    status = int(failure[1]) if failure else 0
    assert result.returncode == status, block["code"] + result.stdout + result.stderr
    return result.stdout + result.stderr if failure else result.stdout


def is_quoted(printed, quote):
    def plain(text):
        text = re.sub(r'[^\s"]+\.(py|md)\b(:\d+)?', "FILE", text)
        return " ".join(re.sub(r"\bline \d+", "LINE", text).split())

    parts = (re.escape(part.strip()) for part in plain(quote).split("..."))
    return re.fullmatch(".*".join(parts), plain(printed)) is not None


@covering(most=1)
@each([page for page in MANUAL if has_work(page)])
def test_the_examples_run(page, backend, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    module = ModuleType(f"manual_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    for block in steps(page):
        where = f"{page.name}:{line_of(block)}"
        if block["language"] == "diff":
            apply_diff(block)
            continue
        assert block["language"] in ("python", "sh"), f"{where} is not python, sh, diff or text"
        if not can_run(block, backend):
            continue
        is_python = block["language"] == "python"
        printed = run_python(block, page, module) if is_python else run_shell(block, backend)
        if block["output"]:
            assert is_quoted(printed, block["output"]), f"{where} prints:\n{printed}"


@covering(most=1)
@launches
@pytest.mark.parametrize("stage", range(4, -1, -1))
def test_the_benchmark_of_the_tutorial_runs_each_stage(stage):
    kernels, plates = tutorial.stages(), np.random.default_rng(0).random((2, 32, 32), np.float32)
    assert [title[0] for title in kernels] == list("34567")
    tutorial.checked_launch(list(kernels.values())[stage], plates)


def test_the_make_targets_exist():
    targets = re.findall(r"^([\w-]+):(?!=)", (ROOT / "Makefile").read_text(), re.M)
    named = set()
    for page in PAGES:
        shell = "".join(block["code"] for block in steps(page) if block["language"] == "sh")
        named |= {*re.findall(r"`make\s+([\w-]+)", prose(page))}
        named |= {*re.findall(r"^make ([\w-]+)", shell, re.M)}
    assert named == set(targets)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Return the file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@each(PAGES)
def test_the_links_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file.name


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} - {file for file, _ in links(readme)} == set()


def first_cells():
    """Return the pieces of code in the first cell of each of the reference's rows."""
    return [re.findall("`(.*?)`", cell) for cell in re.findall(r"^\| (.*?) \|", prose(API), re.M)]


def written_names():
    """Map each name to its parameters, which a bare one takes from the last in its cell."""
    names = {}
    for cell in first_cells():
        parameters = None
        for code in cell:
            if found := re.fullmatch(r"((?:nas|algorithms)\.[\w.]+)(?:\((.*)\))?", code):
                parameters = parameters if found[2] is None else found[2]
                names[found[1]] = parameters
    return names


def public_names(prefix, module):
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from public_names(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", value


PUBLIC = dict([*public_names("nas", nas), *public_names("algorithms", algorithms)])


def test_the_manual_lists_every_public_name():
    assert written_names().keys() == PUBLIC.keys()


def parameters_of(function):
    # Numba's metaclass hides the signature of a type's constructor.
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    parameters = (p for p in signature.parameters.values() if p.name != "self")
    return [(p.name, p.kind, repr(p.default)) for p in parameters]


def test_the_reference_has_the_real_signatures():
    for name, written in written_names().items():
        if written is None:
            assert not inspect.isfunction(PUBLIC[name]), f"{name} needs its signature"
        else:
            stub = eval(f"lambda {written}: None", {"nas": nas, "np": np, "operator": operator})
            assert parameters_of(stub) == parameters_of(PUBLIC[name]), name


def test_the_reference_lists_every_command_and_flag(capsys):
    real = {}
    for name in cli._COMMANDS:
        with pytest.raises(SystemExit):
            cli.main([name, "--help"])
        usage, _, _ = capsys.readouterr().out.partition("\n\n")
        real[name] = set(re.findall(r"--[\w-]+", usage))
    written = {
        found[1]: set(re.findall(r"--[\w-]+", code))
        for cell in first_cells()
        for code in cell
        if (found := re.match(r"numba-addrspace (\w+)", code))
    }
    assert written == real


def test_the_reference_lists_every_environment_variable():
    ours = re.compile(r"NUMBA_ADDRSPACE_[A-Z_]+")
    source = "".join(path.read_text() for path in (ROOT / "numba_addrspace").rglob("*.py"))
    assert set(ours.findall(str(first_cells()))) == set(ours.findall(source))
