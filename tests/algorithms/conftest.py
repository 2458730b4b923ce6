import pytest

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import plans
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.launch.calls import Call


@pytest.fixture
def small_tiles(monkeypatch):
    """Reach many tiles and chunks, and each kernel, with few elements. They compile faster too."""
    tile = tuning.Tile(64, 2, 2)

    def shrunk(choose):
        return lambda *args: tile if choose(*args).width > 1 else tile._replace(rows=4, width=1)

    for name in "reduce", "scan", "runs", "compaction":
        monkeypatch.setattr(tuning, name, shrunk(getattr(tuning, name)))
    for name in "OWN_LINES", "THREAD_LINES", "MANY_LINES", "FEW_LINES", "SCAN_ACROSS":
        monkeypatch.setattr(tuning, f"{name}_THREADS", tile.threads)
    monkeypatch.setattr(tuning, "SCAN_ACROSS_FROM", 8)
    monkeypatch.setattr(plans, "_plans", Recent(64))
    return tile


@pytest.fixture
def launches_in_python(monkeypatch):
    """The kernel of each launch that no binder has made."""
    launch, seen = Call.launch, []

    def spy(call, kernel, *arguments, **options):
        if type(call) is Call:  # and not the symbolic one from which a binder is written
            seen.append(kernel)
        return launch(call, kernel, *arguments, **options)

    monkeypatch.setattr(Call, "launch", spy)
    return seen
