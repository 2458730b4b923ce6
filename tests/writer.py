"""What the generators of random kernels write their source with."""

import contextlib


class Writer:
    """Indented lines, and seeded choices."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.lines, self.depth, self.names = [], 0, 0

    def write(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    @contextlib.contextmanager
    def under(self, header):
        self.write(header)
        self.depth += 1
        yield
        self.depth -= 1

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]
