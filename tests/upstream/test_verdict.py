from tests.upstream.verdict import LINKS_CODE, EmulatedRun, complaints


def test_each_kind_of_complaint():
    stock = dict.fromkeys(["fine", "broken", "missing", "excused", "stale"], "passed")
    typed = {"fine": "passed", "broken": "failed", "excused": "failed", "stale": "passed"}
    assert complaints(stock | {"known": "failed"}, typed, ["k"], {"excused": "", "stale": ""}) == [
        "passes only as stock: broken",
        "passes only as stock: missing",
        "needs no exception: stale",
        "fell back to stock: k",
    ]


def test_an_empty_run_is_no_success():
    assert complaints({}, {}, [], {}) == ["no test passed as stock"]


def test_an_emulated_run_is_counted_by_reason():
    outcomes = {f"fine{n}": "passed" for n in range(17)} | {"stale": "passed", "odd": "skipped"}
    outcomes |= dict.fromkeys(["linked1", "linked2", "known", "new"], "failed")
    known = {LINKS_CODE: ["linked*"], "A reason.": ["known", "stale"]}
    run = EmulatedRun(outcomes, known)
    assert run.complaints() == ["fails: new", "is listed, and passes: stale"]
    assert run.summary() == [
        "emulated: 4 failed, 18 passed, 1 skipped",
        f"    2  {LINKS_CODE}",
        "    1  A reason.",
        "    1  It has failed, for no listed reason.",
        "18 of the 20 that link no code pass: 90.0%",
    ]


def test_a_skip_counts_against_the_emulator_if_the_test_passes_on_a_gpu():
    outcomes = {"fine": "passed", "odd": "skipped", "broken": "failed"}
    run = EmulatedRun(outcomes, {}, stock={"fine": "passed", "odd": "passed", "broken": "failed"})
    assert run.summary()[-1] == "1 of the 2 that link no code pass: 50.0%"
    assert run.complaints() == ["fewer than 90% pass"] == EmulatedRun({}, {}).complaints()
