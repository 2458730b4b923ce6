import pytest

from numba_addrspace.runtime.launch.calls import Call


@pytest.fixture
def checked(monkeypatch):
    """The calls that took the long way."""
    calls, reads = [], Call.reads
    monkeypatch.setattr(Call, "reads", lambda *args: calls.append(args[1]) or reads(*args))
    return calls
