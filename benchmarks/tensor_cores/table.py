"""The rows, their targets, and the table of their results. Nothing here needs a GPU."""

import math
import statistics
from typing import NamedTuple

OURS = "ours"
MEANS = {"shapes": 0.9}  # the target for the geometric mean of a group, in each dtype


class Row(NamedTuple):
    """`case` names a function of `contenders`, which takes the dtype, the sizes and the options."""

    case: str
    dtype: str
    sizes: tuple
    options: dict
    flops: int
    target: float | None  # as a share of the speed of the fastest peer but Triton


def _rows():
    def product(group, dtype, sizes, target=None, case="product", **options):
        batch, m, n, k = sizes = (1, *sizes)[-4:]
        name = f"{m}^3" if m == n == k else f"{m}x{n}x{k}"
        name = f"{batch}*" * (batch > 1) + name + "".join(f",{x}.T" for x in options.get("t", ""))
        row = Row(case, dtype, sizes, options, 2 * math.prod(sizes), target)
        return f"{group}/{dtype}/{name}", row

    for side in 4096, 8192:
        for dtype in "bfloat16", "float16":
            yield product("large", dtype, [side] * 3, 0.98, with_triton=True)
    yield product("large", "float32", [4096] * 3)
    yield product("large", "float64", [4096] * 3, 0.85)
    for dtype in "bfloat16", "float32":
        for sizes in (
            [1024] * 3, [4097] * 3, [3000, 5000, 2000], [16384, 64, 1024], [256, 256, 65536],
            [64, 512, 512, 512],
        ):  # fmt: skip
            yield product("shapes", dtype, sizes, 0.7)
        for operand in "ab":
            yield product("shapes", dtype, [4096] * 3, 0.7, t=operand)
    for dtype in "bfloat16", "float32":
        yield product("thin", dtype, [16384, 1, 8192])
        yield product("thin", dtype, [16384, 1, 8192], t="a")
        yield product("thin", dtype, [1, 1, 1 << 26])
    yield product("thin", "float32", [10**6, 3, 3, 3])
    yield product("thin", "float32", [10**5, 16, 16, 16])
    for side in 4096, 8192:
        yield product("example", "bfloat16", [side] * 3, 0.95, "example_product")
    shape = batch, heads, length, width = 4, 16, 4096, 128
    for name, causal, target in ("plain", False, 1.0), ("causal", True, 0.9):
        flops = 4 * batch * heads * length**2 * width // (1 + causal)
        row = Row("attention", "bfloat16", shape, {"causal": causal}, flops, target)
        yield f"attention/bfloat16/{name}", row


ROWS = dict(_rows())


def _fastest(times, is_triton):
    """Return the time and name of the best of Triton's configurations, or of the other peers."""
    peers = [(us, name) for name, us in times.items() if name != OURS]
    return min((x for x in peers if x[1].startswith("Triton") == is_triton), default=None)


def ratio(result):
    """Return our speed as a share of the peer's, or None if either is missing."""
    peer = _fastest(times := result["us"], False)
    return peer[0] / times[OURS] if peer and OURS in times else None


def _line(key, result):
    if (share := ratio(result)) is None:
        return f"| {key} | failed | | | | | | | |"
    row, ours = ROWS[key], result["us"][OURS]
    (us, peer), triton = (_fastest(result["us"], each) for each in (False, True))
    against_triton = f"{triton[0] / ours:.2f}" + ", missed" * (triton[0] <= ours) if triton else ""
    target = f"{row.target}" + ", missed" * (share < row.target) if row.target else ""
    cells = f"{ours:.1f} | {row.flops / ours / 1e6:.1f} | {peer} | {us:.1f} | {share:.2f}"
    of_calls = f"{ratio({'us': result['calls']}):.2f}" if result["calls"] else ""
    return f"| {key} | {cells} | {target} | {against_triton} | {of_calls} |"


def markdown(results):
    """Yield the lines of the table, and then the means and the errors."""
    ratios = "speed / peer's | target | / Triton's | with no graph"
    yield f"| Work | ours, µs | TFLOP/s | peer | its µs | {ratios} |"
    yield "|---|--:|--:|---|--:|--:|--:|--:|--:|"
    groups = {}
    for key, result in results.items():
        yield _line(key, result)
        group, dtype, _ = key.split("/")
        if group in MEANS and (share := ratio(result)):
            groups.setdefault((group, dtype), []).append(share)
    yield ""
    for (group, dtype), shares in groups.items():
        mean = statistics.geometric_mean(shares)
        target = f"{MEANS[group]}" + ", missed" * (mean < MEANS[group])
        yield f"- {group}/{dtype}: geometric mean {mean:.2f} of {len(shares)} rows ({target})"
    for key, result in results.items():
        yield from (f"- {key}: {error}" for error in result["errors"])
