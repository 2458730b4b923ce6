"""`python -m tests.random_variants 3000` checks that many kernels' variants, on a GPU if any."""

import argparse
import contextlib
import multiprocessing
import os
import sys
import time
from collections import Counter, deque
from multiprocessing.connection import wait

from tests.random_variants.comparison import describe
from tests.random_variants.worker import serve

_MOST_SECONDS_A_SEED = 120


class _Worker:
    """A process and its seed. One crash would break the whole of a `ProcessPoolExecutor`."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def start(self, seed):
        self.seed, self.deadline = seed, time.monotonic() + _MOST_SECONDS_A_SEED
        with contextlib.suppress(ConnectionError):  # which `outcome` reports as a crash
            self.pipe.send(seed)

    def outcome(self):
        """Return a verdict and its details, or None while the seed is running."""
        if not self.pipe.poll():
            return ("failed", "it did not finish") if time.monotonic() > self.deadline else None
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join(5)
            return "failed", f"its process died with status {self.process.exitcode}"

    def stop(self):
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _outcomes(seeds, workers, seconds):
    """Yield each seed with its verdict and details, until they or the seconds run out."""
    end, waiting, busy, idle = time.monotonic() + seconds, deque(seeds), [], []
    try:
        while (waiting or busy) and time.monotonic() < end:
            while waiting and len(busy) < workers:
                busy.append(idle.pop() if idle else _Worker())
                busy[-1].start(waiting.popleft())
            wait([worker.pipe for worker in busy], timeout=1)
            for worker in list(busy):
                if outcome := worker.outcome():
                    busy.remove(worker)
                    if outcome[0] == "failed":  # A CUDA fault spoils a process for good.
                        worker.stop()
                    else:
                        idle.append(worker)
                    yield worker.seed, *outcome
    finally:
        for worker in busy + idle:
            worker.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="when to stop early")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    given = parser.parse_args()

    seeds, counts, bad = range(given.first, given.first + given.count), Counter(), []
    for seed, verdict, details in _outcomes(seeds, given.workers, given.seconds):
        counts[verdict] += 1
        if verdict in ("wrong", "failed"):
            bad.append(seed)
            print(f"seed {seed}, {verdict}: {details}\n{describe(seed)}\n", flush=True)
        elif details:
            print(f"seed {seed}: {details}", flush=True)
        if counts.total() % 500 == 0:
            print(f"{counts.total()} done", flush=True)
    if bad:
        print("seeds to look at:", *sorted(bad))
    print(
        f"{counts.total() - len(bad)} of {counts.total()} kernels are right in every variant: "
        f"{counts['wrong']} wrong, {counts['failed']} failed to run, "
        f"{counts['stock is wrong']} wrong only in stock, {len(seeds) - counts.total()} not run"
    )
    return bool(bad) or not counts


if __name__ == "__main__":
    sys.exit(main())
