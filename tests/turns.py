"""Lets one test have the GPU to itself, among workers that otherwise share it."""

import contextlib
import fcntl


@contextlib.contextmanager
def turn(directory, *, alone):
    """Wait to run beside the others who use `directory`, or `alone`."""
    with (directory / "room.lock").open("w") as room:
        # Whoever waits holds the door, or a stream of sharers would never leave the room empty.
        with (directory / "door.lock").open("w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
