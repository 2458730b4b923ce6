"""What cuda-gdb really prints. One session answers all the questions."""

import re

import pytest

from tests.debugger import program
from tests.support import ROOT, python, tool

# On a shared GPU, cuda-gdb now and then loses a `continue`. See the limits in docs/debugging.md.
pytestmark = [pytest.mark.gpu, pytest.mark.alone]

TILE = "SHARED float32[2, 4] = {{0, 10, 20, 30}, {40, 50, 60, 70}}"
ROW = "SHARED float32[4] = {40, 50, 60, 70}"
A = "GLOBAL float32[8] = {0, 1, 2, 3, 4, 5, 6, 7}"
VIEWS = {
    "row": ROW,
    "backwards": "GLOBAL float32[3] = {7, 4, 1}",
    "tail": "LOCAL int32[2] = {-1, -2}",
    "lower": "CONSTANT int32[3] = {4, 5, 6}",
}
ONES, TWOS = "SHARED float32[2] = {1, 1}", "SHARED float32[3] = {2, 2, 2}"
NEW = "info locals -q ^new$"  # to gdb's parser, `new` is C++

# Each stop in order, and what each command prints there.
SESSION = [
    ("allocated", {"output row": "SHARED float32 array, not yet assigned"}),
    (
        "views",
        {
            "output tile": TILE,
            "output a": A,
            "output mine": "LOCAL int32[3] = {0, -1, -2}",
            "output weights": "CONSTANT int32[2, 3] = {{1, 2, 3}, {4, 5, 6}}",
            **{f"output {name}": text for name, text in VIEWS.items()},
            "output column": "SHARED float32[2] = {20, 60}",
            "output turned": "SHARED float32[4, 2] = {{0, 40}, {10, 50}, {20, 60}, {30, 70}}",
            "output pair": f"{{f0 = {TILE}, f1 = {A}}}",
            "output same[0]": ROW,
            "output named": f"{{count = 7, staged = {ROW}, source = {A}}}",
            "with print elements 5 -- output tile": (
                "SHARED float32[2, 4] = {{0, 10, 20, 30}, {40, ...}}"
            ),
            # These do not go through the pretty-printer.
            "whatis *tile.data": "type = @shared float32",
            "whatis *a.data": "type = @global float32",
            "whatis *mine.data": "type = @local int32",
            "output *row.data@4": "{40, 50, 60, 70}",
            "output *a.data@3": "{0, 1, 2}",
            "output *mine.data@3": "{0, -1, -2}",
            "output *weights.data@6": "{1, 2, 3, 4, 5, 6}",
            "output pair.f0.data[7]": "70",
        },
    ),
    *(
        (line, {"output row": text, "frame apply level 1 -q output tile": TILE})
        for text in VIEWS.values()
        for line in ("first line", "return line")
    ),
    ("swapped", {"output old": TWOS, NEW: f"new = {ONES}", "output maybe": "None"}),
    ("swapped", {"output old": ONES, NEW: f"new = {TWOS}"}),
    (
        "met",
        {
            "output either": "GENERIC float32[2] = {1, 1}",
            "output maybe": TWOS,
            "output reused": "GLOBAL float32[2] = {0, 1}",
        },
    ),
    ("reused", {"output reused": "SHARED float32[1, 3] = {{2, 2, 2}}"}),
    (
        "dtypes",
        {
            "output dynamic": "SHARED int32[2] = {9, 9}",
            "output halves": "GLOBAL float16[2] = {1.5, -2}",
            "output small": "GLOBAL int8[2] = {-3, 65}",
            "output flags": "GLOBAL bool[2] = {true, false}",
            "output waves": "GLOBAL complex64[1] = {1-2j}",
            "output empty": "GLOBAL float64[2, 0] = {{}, {}}",
            "output points": (
                r"GLOBAL record[2] = {{id = 1 '\001', x = 0.5, v = {1, 2}},"
                r" {id = 2 '\002', x = 1.5, v = {3, 4}}}"
            ),
            "output point.v": "{3, 4}",
        },
    ),
]


def debug(script, commands):
    """Run `script` under cuda-gdb with our printers, and return all that was printed."""
    printers = python("-m", "numba_addrspace", "printers").stdout.strip()
    batch = ["set breakpoint pending on", *commands]
    under = [tool("cuda-gdb"), "-q", "-nx", "-batch", "-x", printers]
    under += [word for command in batch for word in ("-ex", command)]
    result = python(script, under=[*under, "--args"], PYTHONWARNINGS="ignore")
    return result.stdout + result.stderr


def test_a_session():
    source = (ROOT / program.__file__).read_text().splitlines()
    lines = {text.partition("  # stop: ")[2]: n for n, text in enumerate(source, 1)}
    commands = [f"break program.py:{lines[stop]}" for stop in dict(SESSION)]
    for index, (_, questions) in enumerate(SESSION):
        commands.append("continue" if index else "run")
        commands += [step for question in questions for step in ("echo <<", question, r"echo >>\n")]

    output = debug(program.__file__, [*commands, "continue"])
    stops = re.findall(r"  # stop: (.*)", output)
    answers = [answer.strip() for answer in re.findall(r"^<<(.*?)>>$", output, re.S | re.M)]
    assert stops == [stop for stop, _ in SESSION], output
    assert answers == [answer for _, questions in SESSION for answer in questions.values()], output
    assert "exited normally" in output


def test_the_manual_has_a_true_transcript():
    manual = (ROOT / "docs" / "debugging.md").read_text()
    transcript = re.search(r"```text\n(\(cuda-gdb\).*?)```", manual, re.S)[1]
    commands = re.findall(r"^\(cuda-gdb\) (.*)", transcript, re.M)
    shown = re.findall(r"^(?:\$\d+ =|type =|\d+\s).*", transcript, re.M)
    output = debug(ROOT / "examples" / "debugging.py", commands)
    assert len(shown) > 5
    assert [line for line in shown if " ".join(line.split()) not in " ".join(output.split())] == []
