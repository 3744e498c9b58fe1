"""Draw rushlight's speed over each peer's as bars on a logarithmic axis."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from trials import times

GAP = 0.8  # between programs, in bars


def draw(ratios: dict[str, dict[str, float | None]], processor: str, path: Path) -> None:
    """Draw a bar for each program and peer. None marks a failure or a wrong answer."""
    peers = dict.fromkeys(peer for row in ratios.values() for peer in row)
    colours = {peer: f"C{i}" for i, peer in enumerate(peers)}
    height = sum(len(row) + GAP for row in ratios.values())
    figure = Figure(figsize=(8, 1.8 + 0.17 * height), dpi=150, layout="constrained")
    axes = figure.subplots()
    top, centres = 0.0, []
    for row in ratios.values():
        for i, (peer, ratio) in enumerate(row.items()):
            # Bars start at 1, so that a loss points left.
            bars = axes.barh(top + i, (ratio or 1) - 1, left=1, height=0.9, color=colours[peer])
            label = times(ratio) if ratio else f"{peer}: no result"
            axes.bar_label(bars, [label], padding=3, fontsize=8)
        centres.append(top + (len(row) - 1) / 2)
        top += len(row) + GAP

    known = [1.0, *(ratio for row in ratios.values() for ratio in row.values() if ratio)]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(known) / 1.6, max(known) * 2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("The peer's step time over rushlight's: right of 1x, rushlight is faster")
    axes.set_ylim(top - GAP, -1)
    axes.set_yticks(centres, list(ratios))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(processor, fontsize=10)
    handles = [Patch(color=colour, label=peer) for peer, colour in colours.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(peers), frameon=False)
    figure.savefig(path)
