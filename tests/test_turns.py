from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.turns import turn


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [(False, False, False), (False, True, True), (True, False, True), (True, True, True)],
)
def test_only_sharers_run_together(tmp_path, first, second, waits):
    def enter():
        with turn(tmp_path, alone=second):
            return "entered"

    with ThreadPoolExecutor() as pool:
        with turn(tmp_path, alone=first):
            visit = pool.submit(enter)
            wait([visit], timeout=0.2 if waits else 60)
            assert visit.done() != waits
        assert visit.result(timeout=60) == "entered"
