"""What earlier releases wrote, in a directory for each version of the formats.

Every later release has to open these, so none that is released is ever changed or removed. For a
new version, run `python -m tests.runtime.stored DIRECTORY`, with the oldest supported toolkit.
"""

from pathlib import Path

# A later directory has only what an earlier version cannot say.
FIRST, SECOND, THIRD, FOURTH = (Path(__file__).with_name(f"version_{n}") for n in (1, 2, 3, 4))
VERSIONS = FIRST, THIRD  # which have a pickle, and blobs of most of the catalogue's cases
BLOBS = [blob for version in (*VERSIONS, FOURTH) for blob in sorted(version.glob("*.blob"))]


def blob_id(path):
    return f"{path.parent.name}/{path.stem}"
