"""Whether a run of numba-cuda's tests under install(), or on the emulator, is good enough."""

import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

LINKS_CODE = "It links C++, PTX or a binary."
TOO_LARGE = "It takes minutes or more, and so is not run."
LEAST_SHARE = 0.9


def complaints(stock, typed, fallbacks, exceptions):
    """Return a line for each thing that is wrong. `stock` and `typed` map tests to outcomes."""
    passing = {name for name, outcome in stock.items() if outcome == "passed"}
    broken = {name for name in passing if typed.get(name) != "passed"}
    return [
        *([] if passing else ["no test passed as stock"]),
        *(f"passes only as stock: {name}" for name in sorted(broken - exceptions.keys())),
        *(f"needs no exception: {name}" for name in sorted((passing - broken) & exceptions.keys())),
        *(f"fell back to stock: {line}" for line in fallbacks),
    ]


def known_failures():
    """Return patterns of the tests that fail on the emulator, by their reason."""
    reasons = tomllib.loads(Path(__file__).with_name("emulated.toml").read_text())
    return {reason: [f"cudapy/{test}" for test in tests] for reason, tests in reasons.items()}


class EmulatedRun:
    """The tests that count are those that pass as `stock` on a GPU, or else all that ran."""

    def __init__(self, outcomes, known, stock=None):
        self._outcomes, self._known = outcomes, known
        self._counted = {
            name: outcome
            for name, outcome in outcomes.items()
            if (stock.get(name) == "passed" if stock else outcome != "skipped")
        }

    def _reason(self, name):
        listed = ((why, pattern) for why, patterns in self._known.items() for pattern in patterns)
        return next((why for why, pattern in listed if fnmatchcase(name, pattern)), None)

    def _score(self):
        outcomes = [o for name, o in self._counted.items() if self._reason(name) != LINKS_CODE]
        return outcomes.count("passed"), len(outcomes)

    def summary(self):
        """Return lines with the counts."""
        counts = sorted(Counter(self._outcomes.values()).items())
        reasons = Counter(
            self._reason(name) or f"It has {outcome}, for no listed reason."
            for name, outcome in self._counted.items()
            if outcome != "passed"
        )
        passed, total = self._score()
        return [
            "emulated: " + ", ".join(f"{n} {outcome}" for outcome, n in counts),
            *(f"{n:5}  {reason}" for reason, n in reasons.most_common()),
            f"{passed} of the {total} that link no code pass: {passed / max(total, 1):.1%}",
        ]

    def complaints(self):
        """Return a line for each thing that is wrong."""
        passed, total = self._score()
        wrong = {("failed", False): "fails", ("passed", True): "is listed, and passes"}
        found = [
            f"{problem}: {name}"
            for name, outcome in sorted(self._counted.items())
            if (problem := wrong.get((outcome, bool(self._reason(name)))))
        ]
        is_enough = total and passed >= LEAST_SHARE * total
        return found if is_enough else [*found, f"fewer than {LEAST_SHARE:.0%} pass"]
