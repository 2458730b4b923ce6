"""The tables and the plot of one run."""

OURS = "ours"
# The power of two of the elements, and the bytes in each.
COLUMNS = {"2¹⁶": (16, 4), "2²⁰": (20, 4), "2²⁴": (24, 4), "2²⁸": (28, 4), "2²⁸, 8 bytes": (28, 8)}
MAIN = "2²⁸"
PEERS = "CUB", "CuPy", "PyTorch"


def fastest_peer(cell):
    return min(cell["ms"].keys() - {OURS}, key=cell["ms"].get)


def share(cell):
    return cell["ms"][fastest_peer(cell)] / cell["ms"][OURS]


def markdown(header, rows):
    lines = header, ["---", *["--:"] * (len(header) - 1)], *rows
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def against_target(name, row):
    cell, target = row[MAIN], row["target"]
    peer, verdict = fastest_peer(cell), "" if share(cell) >= target else ", missed"
    times = f"{cell['ms'][OURS]:.3f}", peer, f"{cell['ms'][peer]:.3f}"
    return name, *times, f"{share(cell):.2f}", f"{target}{verdict}"


def scratch(cell):
    ours, theirs = cell["scratch"]
    verdict = ", too much" if ours > max(2 * theirs, 1 << 20) else ""
    return f"{ours / 1024:.0f} / {theirs / 1024:.0f}{verdict}"


def against_each_peer(name, cell):
    """CUB's column has the fastest of its ways, if it has several."""
    times, target = cell["ms"], cell["target"]
    by_peer = [[ms for peer, ms in times.items() if peer.startswith(each)] for each in PEERS]
    columns = [f"{min(each):.3f}" if each else "" for each in by_peer]
    verdict = f"{target}{', missed' * (share(cell) < target)}" if target else ""
    scratch = f"{cell['scratch'][0] / cell['input']:.2f}"
    return name, f"{times[OURS]:.3f}", *columns, f"{share(cell):.2f}", verdict, scratch


def first_calls(name, seconds):
    theirs = f"{seconds['cuda.compute']:.1f}" if "cuda.compute" in seconds else ""
    return name, f"{seconds[OURS]:.1f}", theirs, f"{seconds['cached']:.3f}"


def sorting_table(rows):
    header = "work", "ours, ms", *PEERS, "our speed / the fastest", "target", "scratch / input"
    return markdown(header, [against_each_peer(*row) for row in rows.items()])


def first_call_table(rows):
    header = "first call, s", "ours", "cuda.compute", "ours, from the disk cache"
    return markdown(header, [first_calls(*row) for row in rows.items()])


def tables(found):
    rows = found["rows"].items()
    header = "work", "ours, ms", "fastest peer", "its ms", "our speed / its", "target"
    yield markdown(header, [against_target(name, row) for name, row in rows])

    others = [column for column in COLUMNS if column != MAIN]
    shares = [(name, *(f"{share(row[c]):.2f}" for c in others)) for name, row in rows]
    yield markdown(("our speed / the fastest peer's", *others), shares)

    sizes = [(name, *(scratch(row[c]) for c in COLUMNS)) for name, row in rows]
    yield markdown(("scratch, ours / CUB's, KiB", *COLUMNS), sizes)


def plot(found, path):
    from matplotlib.figure import Figure

    rows, figure = found["rows"], Figure((9, 6.5), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=0.8)
    targets = [row["target"] for row in rows.values()]
    axes.plot(targets, list(rows), "|", color="firebrick", markersize=14, label="target at 2²⁸")
    styles = "o", "o", "o", "o", "D"
    colours = "#c6dbef", "#85bcdb", "#3e8ec4", "#08306b", "#e08214"
    for column, style, colour in zip(COLUMNS, styles, colours):
        shares = [share(row[column]) for row in rows.values()]
        size = 8 if column == MAIN else 5
        axes.plot(shares, list(rows), style, color=colour, markersize=size, label=column)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("our speed against the fastest peer's: right of the line is faster")
    axes.set_title(found["card"])
    axes.invert_yaxis()
    axes.grid(alpha=0.25)
    axes.legend(title="elements", loc="upper right")
    figure.savefig(path, dpi=110)
