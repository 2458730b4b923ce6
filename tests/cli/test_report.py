import codecs
import json
import sys
import textwrap
from pathlib import Path

import pytest

from numba_addrspace.cli import main
from numba_addrspace.inspection import sass
from tests.support import python
from tests.tiers import covering, full

SOURCE = """\
# Kernels
from numba import cuda, float32, int32
import numba_addrspace as nas
print("noise")
ROW = float32[::1]

def swap(a, n):
    old, new = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
    for i in range(n):
        new[i] = old[i + 1] + a[i]  # größer \x1b[2J
        old, new = new, old
    a[0] = old[0]

plain, typed = cuda.jit(swap), nas.jit(swap)
eager = cuda.jit("void(float32[::1], int32)")(swap)
helper = cuda.jit(device=True)(lambda a: a[0])

@nas.jit("void(float32[::1], int32)", strict=True)
def mixes(a, n):
    a[0] = (a if n else cuda.shared.array(32, float32))[n]

def misuses(a, n):
    cuda.atomic.add(cuda.local.array(4, float32), n, 1)

def folded(a, n):
    a[0] = cuda.shared.array(2 * len(SIZES), float32)[n]

SIZES, unchecked = (1, 2), cuda.jit(misuses)

if __name__ == "__main__":
    raise SystemExit("ran as a script")
"""
SIG = "--sig", "float32[::1], int32"


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds `k.py`."""
    (tmp_path / "k.py").write_text(SOURCE, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "argv", [])
    return lambda *argv: (main(["report", "--cc", "9.0", *argv]), *capsys.readouterr())


@full
@pytest.mark.parametrize(
    ("kernel", "status"), [("plain", 1), ("eager", 1), ("typed", 0), ("swap", 0), ("mixes", 1)]
)
def test_a_kernel_is_judged_as_it_is_decorated(report, kernel, status):
    assert report(f"k.py:{kernel}", *SIG, "--fail-on-generic")[0] == status
    assert report(f"k.py:{kernel}", *SIG, "--fail-on-generic", "--compare")[0] == status


@covering(most=1)
@pytest.mark.parametrize(("kernel", "missing"), [("folded", "stock"), ("unchecked", "typed")])
def test_compare_when_only_the_other_build_fails(report, kernel, missing):
    status, out, err = report(f"k.py:{kernel}", *SIG, "--compare", "--json")
    assert status == 0
    assert [build for build, data in json.loads(out).items() if data is None] == [missing]
    assert f"no {missing} build to compare with" in err


@full
def test_fail_on_chosen_kinds(report):
    status, out, err = report("k.py:eager", "--fail-on", "spill, generic", "--fail-on", "local")
    assert (status, err) == (1, "noise\nswap (stock) fails on generic at k.py:10\n")
    assert "Advice, worst first:\nk.py:10: generic\n" in out
    assert report("k.py:eager", "--fail-on", "spill,float64,bank", "--json")[0] == 0
    status, out, _ = report("k.py:typed", *SIG, "--fail-on", "all", "--compare")
    assert (status, "No advice for the typed build." in out) == (0, True)


@full
def test_the_listing(report):
    status, out, _ = report("k.py:eager", "--listing")
    assert (status, "swap:" in out.splitlines()[:3]) == (0, True)
    assert "\n// k.py:10  new[i] = old[i + 1] + a[i]\n    /*" in out
    out = report("k.py:eager", "--listing", "--ptx", "--compare")[1]
    assert (out.count(".entry swap("), out.count("// The typed build")) == (2, 1)


def test_a_full_disk(report, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = report("k.py:eager", "--json")
    assert status == 2
    assert err.endswith("numba-addrspace: cannot write the report: No space left on device\n")


def test_the_table(report):
    status, out, _ = report("k.py:eager", "--compare")
    rows = [line.split() for line in out.splitlines()]
    assert status == 0
    assert ["line", "source", "stock", "typed"] in rows
    (loop,) = (" ".join(row) for row in rows if row[:2] == ["10", "new[i]"])
    assert "größer" in loop
    assert "\x1b" not in out
    ((stock, typed),) = (row[2:] for row in rows if row[:2] == ["generic", "accesses"])
    assert int(stock) > int(typed) == 0
    assert "`old` is generic because `swap` is not typed" in out
    assert "ld.shared.f32" in report("k.py:typed", *SIG, "--ptx")[1]


@full
def test_json_and_html(report, tmp_path):
    _, out, err = report(
        "k.py:plain", "--sig", "void(ROW, int32)", "--json", "--compare", "--html", "o.html"
    )
    both = json.loads(out)
    assert err == "noise\n"
    assert [len(both[build]["generic"]) > 0 for build in ("stock", "typed")] == [True, False]
    assert "größer" in (tmp_path / "o.html").read_text(encoding="utf-8")
    one = json.loads(report("k.py:typed", *SIG, "--json", "--cc", "sm_100")[1])
    assert (one["cc"], one["typed"]) == ([10, 0], True)


@full
@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("# Kernels", "# coding: latin-1").encode("latin-1"),
    ],
    ids=["bom-crlf", "latin-1"],
)
def test_a_file_as_an_editor_saved_it(report, tmp_path, encode):
    (folder := tmp_path / 'my "données": 1').mkdir()
    (path := folder / "noyau é.py").write_bytes(encode(SOURCE))
    status, out, _ = report(f"{path}:eager")
    assert status == 0
    assert "new[i] = old[i + 1] + a[i]  # größer" in out
    accesses = json.loads(report(f"{path}:eager", "--json")[1])["generic"]
    assert {(a["file"], a["line"]) for a in accesses} == {(str(path), 10), (str(path), 12)}
    assert list(folder.iterdir()) == [path]


def test_a_debug_build_under_an_accented_path(report, tmp_path):
    (folder := tmp_path / "dé jà").mkdir()
    (path := folder / "hélp.py").write_text(SOURCE.replace("strict=True", "debug=True, opt=False"))
    data = json.loads(report(f"{path}:mixes", "--json")[1])
    for accesses in (data["generic"], data["ptx"]):
        assert {(a["file"], a["line"]) for a in accesses if a["variable"]} == {(str(path), 20)}


def test_what_a_compile_prints_is_not_in_the_json(report, tmp_path):
    chatty = """
        from numba.cuda.extending import overload
        def one(): ...
        overload(one, target="cuda")(lambda: print("typing") or (lambda: 1))
        def kernel(a):
            a[0] = one()
    """
    (tmp_path / "chatty.py").write_text(textwrap.dedent(chatty))
    _, out, err = report("chatty.py:kernel", "--sig", "int32[::1]", "--json")
    assert (json.loads(out)["kernel"], err) == ("kernel", "typing\n")


@full
def test_a_module_of_a_package_with_no_gpu(tmp_path):
    (package := tmp_path / "library").mkdir()
    (package / "__init__.py").touch()
    (package / "base.py").write_text(SOURCE, encoding="utf-8")
    (package / "k.py").write_text("from .base import eager")
    argv = ["report", f"{package}/k.py:eager", "--json", "--fail-on-generic"]
    result = python("-m", "numba_addrspace", *argv, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1, result.stderr
    assert json.loads(result.stdout)["generic"][0]["file"] == str(package / "base.py")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["missing.py:k"], "cannot read 'missing.py': No such file"),
        ([".:k"], "cannot read '.': Is a directory"),
        (["k.py"], "expected file.py:kernel"),
        (["k.py:nope"], "has no kernel 'nope'; it has plain, typed, eager, mixes"),
        (["k.py:ROW"], "has no kernel 'ROW'"),
        (["k.py:helper", *SIG], "is a device function"),
        (["k.py:plain"], "has no signature"),
        (["k.py:plain", "--sig", "float32[::1"], "bad signature 'float32[::1': SyntaxError"),
        (["k.py:plain", "--sig", "flot32"], "bad signature 'flot32': NameError"),
        (["k.py:plain", "--sig", "ROW, 3"], "3 is not a Numba type"),
        (["k.py:plain", "--sig", "int32(ROW, int32)"], "a kernel returns void"),
        (["k.py:plain", "--sig", "ROW"], "swap takes 2 arguments, but the signature has 1"),
        (["k.py:plain", "--sig", "int32, int32"], "does not compile for (int32, int32)"),
        (["k.py:eager", "--fail-on", "spills"], "takes generic, float64, division, local, spill,"),
        (["k.py:eager", "--fail-on", "local,"], "or all, not ''"),
        (["k.py:eager", "--fail-on", "bank"], "only a run can find 'bank'"),
        (["k.py:eager", "--cc", "hopper"], "--cc takes one of"),
        (["k.py:eager", "--cc", "3.0"], "8.0, 8.6"),
        (["k.py:eager", "--html", "no/o.html"], "cannot write 'no/o.html'"),
        (["k.py:eager", "--html", "./k.py"], "would overwrite 'k.py'"),
    ],
)
def test_one_line_and_status_2(report, argv, message):
    status, out, err = report(*argv)
    (line,) = err.removeprefix("noise\n").splitlines()
    assert (status, out) == (2, "")
    assert message in line


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "failed: SyntaxError"),
        ("\nraise SystemExit(0)", "failed at line 2: SystemExit"),
        ("raise OSError('two\\nlines')", "OSError: two lines"),
    ],
)
def test_a_file_that_cannot_be_imported(report, tmp_path, source, message):
    (tmp_path / "bad.py").write_text(source)
    status, _, err = report("bad.py:k")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_a_missing_disassembler(report, monkeypatch):
    monkeypatch.setattr(sass, "find_nvidia_binary_utility", lambda name: None)
    monkeypatch.setenv("PATH", "")
    message = "numba-addrspace: SASS needs nvdisasm: pip install nvidia-cuda-nvdisasm\n"
    assert report("k.py:eager") == (2, "", message)


def test_a_misuse_is_shown_whole(report):
    status, _, err = report("k.py:misuses", *SIG)
    assert status == 2
    assert "which is in LOCAL memory" in err
    assert 'k.py", line 23' in err
