"""What numba-cuda's tests need from a conftest that its wheel lacks, and a record of outcomes."""

import json
import os
from pathlib import Path

import pytest
import upstream_setup

_outcomes = {}


def pytest_configure(config):
    upstream_setup.install_if_typed()


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False


def pytest_runtest_setup(item):
    if item.nodeid in os.environ.get("UPSTREAM_NOT_RUN", "").split():
        pytest.fail("it is too large to emulate, and so was not run", pytrace=False)


def pytest_runtest_logreport(report):
    """Keep the worst outcome of a test's phases and subtests."""
    name = report.nodeid.rpartition("tests/")[2]
    if report.failed:
        _outcomes[name] = "failed"
    elif report.skipped or report.when == "call":
        _outcomes.setdefault(name, report.outcome)
        if report.passed and _outcomes[name] == "skipped":
            _outcomes[name] = "passed"


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        Path(os.environ["UPSTREAM_OUTCOMES"]).write_text(json.dumps(_outcomes))
