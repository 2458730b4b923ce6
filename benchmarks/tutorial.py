"""`python -m benchmarks.tutorial` times the tutorial's kernel after each of its edits.

The kernel and the edits are read from docs/tutorial.md, so the two cannot drift apart.
"""

import functools
import re
import sys
from pathlib import Path

import numpy as np
from numba import cuda

from benchmarks.timing import in_turn

PAGE = Path(__file__).parent.parent / "docs" / "tutorial.md"
PLATES, STEPS, BLOCK = 65_536, 8, (32, 32)
CHECKED = slice(None, None, 257)  # of the plates, from the first to the last


def patched(text, diff):
    """Return `text` after one hunk, whose lines start with `+`, `-` or a space."""
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] or line for line in lines if line[0] != sign) for sign in "+-")
    if text.count(old) != 1:
        raise ValueError(f"the file must have these lines once:\n{old}")
    return text.replace(old, new)


def stages():
    """Return the kernel as each section leaves it. The one before them all has a race."""
    page, kernels = PAGE.read_text(), {}
    source = re.search(r"^```python\n(# heat\.py\n.*?)^```", page, re.M | re.S)[1]
    for section in re.split(r"^## ", page, flags=re.M):
        for diff in re.findall(r"^```diff\n--- heat\.py\n(.*?)^```", section, re.M | re.S):
            source, names = patched(source, diff), {"__name__": "heat"}
            exec(compile(source, "heat.py", "exec"), names)
            kernels[section.partition("\n")[0]] = names["heat"]
    return kernels


def diffused(plates):
    for _ in range(STEPS):
        vertical, horizontal = (np.roll(plates, 1, n) + np.roll(plates, -1, n) for n in (1, 2))
        plates = 0.2 * vertical + 0.3 * horizontal
    return plates


def checked_launch(kernel, plates):
    """Return a launch of `kernel` on a copy of `plates`, once its result has matched NumPy's."""
    on_device = cuda.to_device(plates)
    launch = functools.partial(kernel[len(plates), BLOCK], on_device, STEPS)
    launch()
    np.testing.assert_allclose(on_device.copy_to_host()[CHECKED], diffused(plates[CHECKED]), 1e-5)
    return launch


def main():
    kernels, plates = stages(), np.random.default_rng(0).random((PLATES, *BLOCK), np.float32)
    times = in_turn([checked_launch(kernel, plates) for kernel in kernels.values()])
    print(f"{cuda.get_current_device().name}, {PLATES:,} plates, {STEPS} steps\n")
    print("| After section | ms | Speed-up of that edit |\n|---|--:|--:|")
    for title, before, after in zip(kernels, [None, *times], times):
        print(f"| {title} | {after:.3f} | {f'{before / after:.2f}' if before else ''} |")


if __name__ == "__main__":
    if not cuda.is_available():
        sys.exit("The benchmark needs an NVIDIA GPU and its driver.")
    main()
