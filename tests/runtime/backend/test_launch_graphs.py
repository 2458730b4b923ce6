"""When launches become a graph and when they do not, against a mock of the driver."""

from collections import deque
from unittest import mock

import pytest

from numba_addrspace.runtime.backend import driver_calls, launch_buffer, launch_graphs

SUCCESS, REPEATS = (0, "handle"), launch_graphs.PAYS_OFF + 5


@pytest.fixture
def driver(monkeypatch):
    names = [name for name in dir(launch_graphs.driver) if name.startswith("cu")]
    driver = mock.Mock(**{f"{name}.return_value": SUCCESS for name in names})
    driver.cuStreamIsCapturing.return_value = 0, False
    for module in launch_graphs, launch_buffer, driver_calls:
        monkeypatch.setattr(module, "driver", driver)
    return driver


def repeated(built):
    """Return a graph that has been queued often, and the buffer of its one launch."""
    graph = launch_graphs.LaunchGraph([(buffer := mock.Mock(), "function")], 7, built)
    for _ in range(REPEATS):
        graph.queue()
    return graph, buffer


def test_the_oldest_graph_makes_room_and_its_launches_go_on(driver, monkeypatch):
    monkeypatch.setattr(launch_graphs, "MOST_GRAPHS", 1)
    oldest, buffer = repeated(built := deque())
    assert (buffer.launch.call_count, driver.cuGraphLaunch.call_count) == (
        launch_graphs.PAYS_OFF,
        5,
    )
    newest, _ = repeated(built)
    oldest.queue()
    assert (list(built), driver.cuGraphExecDestroy.call_count) == ([newest], 1)
    assert buffer.launch.call_count == launch_graphs.PAYS_OFF + 1


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("cuStreamIsCapturing", (0, True)),
        ("cuStreamGetCtx", (0, "a green context")),
        ("cuGraphInstantiate", (launch_graphs.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED, None)),
    ],
)
def test_where_a_graph_will_not_do_each_kernel_is_launched(driver, call, outcome):
    getattr(driver, call).return_value = outcome
    driver.cuGetErrorString.return_value = 0, b"refused"
    _, buffer = repeated(built := deque())
    assert (buffer.launch.call_count, driver.cuGraphLaunch.called, built) == (
        REPEATS,
        False,
        deque(),
    )
