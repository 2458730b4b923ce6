import ast
import contextlib
import json
import os
import runpy
import sys

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace.cli import main
from numba_addrspace.runtime.log import entries
from tests.algorithms.support import Placed, assert_same
from tests.runtime.stored import FIRST, FOURTH, SECOND, THIRD
from tests.runtime.test_loaded import spread, spread_arguments
from tests.runtime.test_serialization import first_blob, skip_unless_hopper
from tests.support import launches, python
from tests.tiers import covering, full

EARLIER = "".join((FIRST / "launches.jsonl").read_text().splitlines(keepends=True)[:5])


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def replay(path="first.jsonl", number=None):
    chosen = ["--launch", str(number)] if number else []
    assert main(["repro", str(path), "-o", f"script_{number}.py", *chosen]) == 0
    script = runpy.run_path(f"script_{number}.py")
    return script["run"](script["LAUNCH"])


@nas.jit
def shift(out, x, empty):
    out[cuda.threadIdx.x] += x[0] + x[1] + len(empty)


def overlapping():
    x = cuda.to_device(np.arange(20.0))
    shift[1, 4, 0, 128](x[3:], x[1::16], x[:0])


def odd_layouts():
    x = np.arange(20.0)
    shift[1, 4](Placed(x[::-3]), Placed(x[1:]), x[:0])


def same_array_twice():
    x = cuda.to_device(np.arange(20.0))
    shift[1, 1](x, x, x)


def plan_with(name, call):
    return lambda: call(nas.deserialize(first_blob(name)), *CASES[name].on_device())


PROGRAMS = {
    "overlapping": overlapping,
    "odd layouts": odd_layouts,
    "the same array twice": same_array_twice,
    "each kind of argument": lambda: spread[1, 1](*spread_arguments()),
    "NumPy's arrays": plan_with(
        "transform", lambda plan, *_: plan(*[np.arange(9, dtype="i4")[::-2]] * 2)
    ),
    "some outputs": plan_with("select", lambda plan, x: plan(x[:9], out=(x[9:], None))),
    "hints": lambda: shift[1, 1](cuda.In(np.ones(2)), cuda.InOut(np.ones(2)), np.ones(2)),
    "a stream": lambda: shift[1, 1, cuda.stream()](*[cuda.to_device(np.ones(2))] * 3),
    "a scalar": plan_with("fill", lambda plan, x: plan(x[1::2], -np.inf)),
    "offsets": plan_with("segmented_sort", lambda plan, x, at: plan(x[:3], at[:2])),
}


@covering(most=5)
@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("program", PROGRAMS)
def test_recording_a_replay_gives_the_same_log(program, data, directory, backend):
    skip_unless_hopper(backend)
    with nas.record("first.jsonl", data):
        PROGRAMS[program]()
    with nas.record("second.jsonl", data):
        replay()
    first, second = ((directory / f"{n}.jsonl").read_text() for n in ("first", "second"))
    assert first.count("\n") == 3
    assert first == second


@launches
def test_each_launch_has_the_data_that_it_began_with():
    x, after = cuda.to_device(np.arange(20.0)), []
    with nas.record("first.jsonl", data=True):
        for _ in range(2):
            shift[1, 4](x[3:], x[1::16], x[:0])
            after.append(x.copy_to_host()[3:])
    with nas.record("first.jsonl"):
        shift[1, 4](x[3:], x[1::16], x[:2])
    assert_same(replay(number=1)["out"], after[0])
    assert_same(replay(number=2)["out"], after[1])
    assert replay()["out"].tolist() == [2] * 4 + [0] * 13


@launches
def test_a_launch_from_a_graph_is_replayed_in_one(directory):
    x = cuda.to_device(np.ones(2))
    with nas.record("first.jsonl"), nas.Context(0, "graph"):
        shift[1, 1](x, x, x)
    with nas.record("second.jsonl"):
        replay()
    assert (directory / "first.jsonl").read_text() == (directory / "second.jsonl").read_text()


@pytest.mark.parametrize("data", [False, True])
def test_a_misaligned_array_faults_again(data):
    with nas.emulate():
        x = cuda.to_device(np.zeros(64, "u1"))[1:33].view("f8")
        with nas.record("first.jsonl", data), pytest.raises(nas.EmulationError, match="misaligned"):
            cuda.jit(shift.py_func)[1, 1](x, x, x)  # a typed one would refuse it
        with pytest.raises(nas.EmulationError, match="misaligned"):
            replay()


def overrunning(size):
    @nas.jit
    def store_four(x):
        items = cuda.local.array(size, np.float64)
        for i in range(4):
            items[i] = x[0]
        x[1] = items[0] + items[2]

    return store_four


@pytest.mark.parametrize("apart", [False, True], ids=["one recording", "two in turn"])
def test_kernels_that_only_the_emulator_tells_apart_are_each_replayed(apart):
    sound, faulty, x = overrunning(4), overrunning(3), np.ones(2)
    with nas.emulate(), nas.record("first.jsonl", data=True):
        sound[1, 1](x)
        other = nas.record("first.jsonl", data=True) if apart else contextlib.nullcontext()
        with other, pytest.raises(nas.EmulationError, match="out of bounds"):
            faulty[1, 1](x)
        sound[1, 1](x)
    codes = [entry.id for entry in entries.read("first.jsonl") if isinstance(entry, entries.Code)]
    assert codes == codes[:1] * 2

    with nas.emulate():
        assert replay(number=1)["x"].tolist() == replay(number=3)["x"].tolist() == [1, 2]
        with pytest.raises(nas.EmulationError, match="out of bounds"):
            replay(number=2)


def test_an_earlier_log_replays(backend, capsys):
    skip_unless_hopper(backend)
    log = FIRST / "launches.jsonl"
    assert_same(replay(log, 1)["result"], CASES["fill"].expected[0])
    assert_same(replay(log, 2)["out"], CASES["kernel"].expected[0])
    found = replay(log, 3)
    assert (found["points"][1]["z"], found["times"].view("i8")) == (0, 99)
    assert_same(replay(log, 4)["result"], np.full(5000, 2.0))
    with nas.emulate():
        assert replay(log, 7)["x"].tolist() == [0, 0]
        with pytest.raises(nas.EmulationError, match="out of bounds"):
            replay(log, 8)
    listed = "   2  scale_rows[(3, 1, 1), (32, 1, 1), 0, 128](out=float32[3, 32]#0-1, pair[0]="
    assert listed in capsys.readouterr().out


def test_a_log_of_version_2_replays(backend):
    skip_unless_hopper(backend)
    assert replay(SECOND / "launches.jsonl", 1)["out"].tolist() == list(range(7, -1, -1))


def test_a_logged_lazy_input_replays(backend):
    """It has an array, a counter and a scalar, and its function captures a table and a number."""
    skip_unless_hopper(backend)
    assert replay(THIRD / "launches.jsonl", 1)["result"] == 12.5


def test_logged_tensor_maps_replay_and_are_logged_alike(backend, directory, capsys):
    """The kernel also has a cluster, and budgets of registers."""
    skip_unless_hopper(backend)
    with nas.record("second.jsonl", data=True):
        found = replay(FOURTH / "launches.jsonl", 1)
    assert_same(found["dst"], np.arange(36, dtype="f4").reshape(9, 4))
    assert "(dst=TensorMap(float32[9, 4]#0-0, (8, 32)), src=" in capsys.readouterr().out
    first, second = (
        json.loads(log.read_text().splitlines()[-1])
        for log in (FOURTH / "launches.jsonl", directory / "second.jsonl")
    )
    assert (second["version"], second["arguments"]) == (4, first["arguments"])


def test_a_logged_constant_and_a_weak_float_replay(backend):
    skip_unless_hopper(backend)
    assert replay(SECOND / "constant.jsonl", 1)["out"].tolist() == [[0.5] * 3] * 2


def test_a_logged_variant_replays_and_takes_other_sizes(backend):
    skip_unless_hopper(backend)
    assert replay(SECOND / "variant.jsonl", 1)["out"].tolist() == [0, 3, 6, 0]
    script = runpy.run_path("script_1.py")
    script["LAUNCH"]["arguments"][2]["scalar"]["value"] = 4
    assert script["run"](script["LAUNCH"])["out"].tolist() == [0, 4, 8, 12]


CRASH = """
import contextlib, os, numpy as np, numba_addrspace as nas
from numba import cuda

@nas.jit
def scatter(out, places):
    out[places[cuda.threadIdx.x]] = 1

with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
    out = cuda.device_array(4)
    scatter[1, 2](out, np.array([0, 1]))
    try:
        with nas.record("with_data.jsonl", data=True):
            scatter[1, 2](out, np.array([0, 1 << 36]))
            cuda.synchronize()
    finally:
        os.abort()
"""


@full
@pytest.mark.parametrize(
    ("hardware", "fault"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "at program.py:7"),
        pytest.param({}, "CUDA_ERROR_ILLEGAL_ADDRESS", marks=pytest.mark.gpu),
    ],
    ids=["emulator", "gpu"],
)
def test_a_fault_is_reproduced_from_its_log_alone(directory, hardware, fault):
    (program := directory / "program.py").write_text(CRASH)
    crash = python(program, cwd=directory, NUMBA_ADDRSPACE_RECORD="all.jsonl", **hardware)
    assert crash.returncode < 0
    program.unlink()
    assert sum(isinstance(entry, entries.Launch) for entry in entries.read("all.jsonl")) == 2

    assert main(["repro", "with_data.jsonl"]) == 0
    assert (directory / "repro_1.py").stat().st_mode & 0o777 == 0o600
    result = python("repro_1.py", cwd=directory, **hardware)
    assert result.returncode == 1
    assert fault in result.stderr
    if not hardware:
        assert "in thread (1, 0, 0)" in python("repro_1.py", "--emulate", cwd=directory).stderr


HOSTILE = "'''\"\"\"\\\n\r\x1b[2J\ud800\u202e');open('owned','w')#{LAUNCH}"


def with_text(data, text):
    if isinstance(data, dict):
        texts = {"name", "id", "code"}
        return {
            key: text if key in texts and isinstance(value, str) else with_text(value, text)
            for key, value in data.items()
        }
    return [with_text(item, text) for item in data] if isinstance(data, list) else data


def test_text_from_the_log_stays_text(directory, capsys):
    trees = []
    for n, text in enumerate(["plain", HOSTILE]):
        lines = [json.dumps(with_text(json.loads(line), text)) for line in EARLIER.splitlines()]
        (directory / "log").write_text("\n".join(lines))
        assert main(["repro", "log", "-o", f"{n}.py"]) == 0
        trees.append(
            [type(node) for node in ast.walk(ast.parse((directory / f"{n}.py").read_bytes()))]
        )
    assert trees[0] == trees[1]
    assert runpy.run_path("1.py")["LAUNCH"]["name"] == HOSTILE
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "'log' has no launch"),
        (EARLIER, ["--launch", "9"], "has launches 1 to 2, and no launch 9"),
        (EARLIER + '{"version":5}\n', [], "line 6 has the unknown version 5"),
        ('{"type":"launch"}\n', [], "line 1 has no version"),
        ("notes\n", [], "line 1 is not JSON"),
        (EARLIER.replace('"skew":0', '"skew":-1'), [], "launch.buffers[0].skew is out of range"),
        (EARLIER.replace('"buffer":0', '"buffer":7'), [], "`dst` is not within a buffer"),
        (EARLIER.replace("[5000]", "[5001]"), [], "`dst` is not within a buffer"),
        (EARLIER.splitlines()[-1], [], "the log lacks its code"),
        (EARLIER.replace('"blob":"iU5B', '"blob":"iU5C'), [], "wrong magic"),
        (EARLIER.replace('"buffers"', '"problem":"why","buffers"'), [], "be replayed: why"),
        (EARLIER.replace('"1.5"', '"x"'), [], "`value` is no scalar of its dtype"),
        (EARLIER.replace('"data":"eA', '"data":"eB'), [], "cannot be replayed: Error -3"),
        (EARLIER.replace('"gpu"', '"new":1,"gpu"'), [], "'new': if a newer release wrote it"),
        (EARLIER, ["-o", "log"], "'log' exists"),
        (EARLIER, ["-o", "no/script.py"], "cannot write 'no/script.py'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_what_cannot_be_done_is_named(text, options, message, directory, capsys):
    (directory / "log").write_text(text)
    assert main(["repro", "log", *options]) == 2
    assert message in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("log", text)]


def test_a_log_that_is_cut_off_or_has_been_through_windows_is_listed(directory, capsys):
    (directory / "log").write_text("\ufeff" + EARLIER[:-9], newline="\r\n")
    assert main(["repro", "log", "--list"]) == 0
    listed, warned = capsys.readouterr()
    assert (listed.count("\n"), warned[:35]) == (1, "warning: line 5 of the log is cut o")
    assert [path.name for path in directory.iterdir()] == ["log"]


@contextlib.contextmanager
def with_no_reader(name, buffering=-1):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering) as pipe, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, name, pipe)
        yield


@pytest.mark.parametrize("more", [1, 500])
def test_the_script_is_written_though_the_list_goes_to_head(more, directory):
    (directory / "log").write_text(EARLIER + EARLIER.splitlines(keepends=True)[-1] * more)
    with with_no_reader("stdout"):
        assert main(["repro", "log"]) == 0
    assert (directory / f"repro_{2 + more}.py").is_file()


def test_the_script_is_written_though_a_warning_goes_to_head(directory):
    (directory / "log").write_text(EARLIER[:-20])
    with with_no_reader("stderr", buffering=1):
        assert (main(["repro", "log"]), main(["repro", "absent"])) == (0, 2)
    assert (directory / "repro_1.py").is_file()
