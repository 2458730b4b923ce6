"""The lines, the tables and the plot of a run. They need only its figures."""

import statistics

from benchmarks.algorithms.rows import MEANS, OF_BASELINE

OURS = "ours"
PEERS = "CUB", "cuda.compute", "CuPy", "PyTorch"


def share(row):
    """Return our speed over the fastest peer's, or None if either was not timed."""
    theirs = [us for name, us in row.get("us", {}).items() if name != OURS]
    return min(theirs) / row["us"][OURS] if theirs else None


def against(baseline, key, row):
    """Return a row, with the target that an earlier run sets for it."""
    earlier = baseline.get(key, {})
    if key.startswith("large/") and share(earlier):
        return row | {"target": OF_BASELINE * share(earlier)}
    return row | {"most": earlier["s"][OURS]} if "s" in earlier else row


def is_missed(row):
    if "most" in row and "s" in row:
        return row["s"][OURS] > row["most"]
    return bool(row["target"] and share(row) and share(row) < row["target"])


def verdict(row):
    target = row.get("most") or row["target"]
    return f"{target:.2f}{', missed' * is_missed(row)}" if target else ""


def line(key, row):
    words = [key]
    if "s" in row:
        words += [f"{name} {s:.3g}" for name, s in row["s"].items()] + ["s"]
    elif times := row.get("us"):
        names = sorted(times, key=lambda name: (name != OURS, times[name]))
        words += [f"{name} {times[name]:.{int(times[name] < 1000)}f}" for name in names]
        words += [f"us: {share(row):.2f}x"] if share(row) else []
    words += [f"({verdict(row)})"] if verdict(row) and len(words) > 1 else []
    return " ".join(words + [f"FAILED: {error}" for error in row["errors"]])


def by_group(rows):
    groups = {}
    for key, row in rows.items():
        group, _, name = key.partition("/")
        if share(row) or "s" in row:
            groups.setdefault(group, {})[name] = row
    return groups


def summary(rows):
    """Yield a line for each group, about its rows that have targets."""
    for group, members in by_group(rows).items():
        if not (aimed := {name: row for name, row in members.items() if verdict(row)}):
            continue
        text = f"{group}: {sum(map(is_missed, aimed.values()))} of {len(aimed)} missed"
        if shares := {name: share(row) for name, row in aimed.items() if share(row)}:
            worst, mean = min(shares, key=shares.get), statistics.geometric_mean(shares.values())
            text += f"; minimum {shares[worst]:.2f} ({worst}); geometric mean {mean:.2f}"
            if group in MEANS:
                text += f" ({MEANS[group]}{', missed' * (mean < MEANS[group])})"
        yield text


def markdown(header, rows):
    lines = header, ["---", *["--:"] * (len(header) - 1)], *rows
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def label(name):
    return name.replace(",", ", ").replace("/", ", ")


def against_each_peer(name, row):
    """A peer's column has the fastest of its ways, if it has several."""
    ways = [[us for way, us in row["us"].items() if way.split(",")[0] == peer] for peer in PEERS]
    times = [f"{min(each):,.1f}" if each else "" for each in ([row["us"][OURS]], *ways)]
    return label(name), *times, f"{share(row):.2f}", verdict(row)


def by_size(members):
    """Each cell has our microseconds, and our speed over the fastest peer's."""
    cells = {}
    for name, row in members.items():
        work, _, size = name.partition("/")
        text = f"{row['us'][OURS]:.1f} µs, {share(row):.2f}{', missed' * is_missed(row)}"
        cells.setdefault(work, {})[size] = text
    sizes = list(dict.fromkeys(size for row in cells.values() for size in row))
    lines = [(label(work), *(row.get(size, "") for size in sizes)) for work, row in cells.items()]
    return markdown(("ours, and our speed / the fastest", *sizes), lines)


def scratch(name, row):
    ours, theirs = row["scratch"]
    of_input = f"{ours / row['input']:.2f}" if row["input"] else ""
    return label(name), f"{ours / 1024:,.0f}", f"{theirs / 1024:,.0f}" if theirs else "", of_input


def first_call(name, row):
    seconds = (row["s"].get(each) for each in (OURS, "cuda.compute", "cached"))
    return name.partition("/")[0], *(f"{s:.3g}" if s else "" for s in seconds), verdict(row)


def tables(rows):
    for group, members in by_group(rows).items():
        if group == "first":
            header = "first call, s", OURS, "cuda.compute", "ours, from the disk cache", "at most"
            yield markdown(header, [first_call(*each) for each in members.items()])
        elif group == "sizes":
            yield by_size(members)
        else:
            header = f"{group}, µs", OURS, *PEERS, "our speed / the fastest", "target"
            yield markdown(header, [against_each_peer(*each) for each in members.items()])
        if group == "large":
            header = "scratch", "ours, KiB", "CUB's, KiB", "ours / input"
            yield markdown(header, [scratch(*each) for each in members.items()])


def plot(rows, title, path):
    from matplotlib.figure import Figure

    groups = by_group({key: row for key, row in rows.items() if share(row)})
    panels = {group: groups.pop(group) for group in ("large", "sizes") if group in groups}
    others = {f"{g}: {name}": row for g, members in groups.items() for name, row in members.items()}
    if not (panels := panels | ({"pipelines": others} if others else {})):
        return
    figure = Figure((6.5 * len(panels), 9), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    for column, (group, members) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), column)
        series = {}
        for name, row in members.items():
            work, _, size = name.partition("/")
            if group == "large":
                work, size = label(name).removesuffix(", 8-byte"), "8-byte" * ("8-byte" in size)
            elif group != "sizes":
                work, size = label(name), ""
            series.setdefault(size, []).append((share(row), work))
        for size, points in series.items():
            axes.plot(*zip(*points), "o", markersize=5, label=size)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set(title=group, xlabel="our speed / the fastest peer's")
        axes.margins(y=0.02)
        axes.invert_yaxis()
        axes.grid(alpha=0.25)
        if any(series):
            axes.legend()
    figure.savefig(path, dpi=100)
