"""`python -m tests.random_kernels 2000` checks that many kernels in every mode, on a GPU if any."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.random_kernels.comparison import BUILDS, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--build", choices=BUILDS, default="lto")
    given = parser.parse_args()

    seeds, wrong = range(given.first, given.first + given.count), 0
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for done, found in enumerate(pool.map(failures, seeds, [given.build] * len(seeds)), 1):
            wrong += bool(found)
            print(*found, sep="\n", end="\n" * bool(found))
            if done % 100 == 0 or done == len(seeds):
                print(f"{done - wrong} of {done} kernels are right in every mode", flush=True)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
