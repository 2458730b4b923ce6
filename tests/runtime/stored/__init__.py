"""What earlier releases wrote, in a directory for each version of the formats.

Every later release has to open these, so none is ever changed or removed. For a new version, run
`python -m tests.runtime.stored DIRECTORY`, with the oldest toolkit that is supported.
"""

from pathlib import Path

FIRST = Path(__file__).with_name("version_1")
SECOND = FIRST.with_name("version_2")  # only what version 1 cannot say is written in that
VERSIONS = sorted(kernels.parent for kernels in FIRST.parent.glob("version_*/kernels"))
