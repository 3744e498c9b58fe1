"""Time the programs on rushlight and on its peers, print a table and draw a chart.

Every ratio is a peer's figure divided by rushlight's, so above 1 means rushlight is ahead.
Eager PyTorch always runs, since every other side's values are checked against it.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import suite
from trials import (
    OURS,
    REFERENCE,
    Side,
    Trial,
    alternate,
    mean_cell,
    on,
    percent,
    processor,
    report_problems,
    times,
)

STEP = "mean_step_s"
PEERS = {
    REFERENCE: "eager PyTorch",
    "compile": "torch.compile",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
}
# What each peer's ports import. The port of NAME.py is PEER_NAME.py, in the same folder.
PORTS = {"jax": ["jax"], "onnxruntime": ["onnxruntime", "onnxscript"]}
MEANS = {
    "core programs": suite.CORE,
    "core without pointwise_chain": [name for name in suite.CORE if name != "pointwise_chain"],
    "other kinds of models": suite.OTHER,
}


@dataclass
class Results:
    processor: str
    peers: list[str]
    trials: dict[str, Trial]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def load_results(path: str) -> Results:
    try:
        results = Results(**json.loads(Path(path).read_text()))
        results.trials = {name: Trial(**fields) for name, fields in results.trials.items()}
    except (OSError, TypeError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read results from {path}: {error}") from None
    return results


def measure(program: Path, args: argparse.Namespace) -> Trial:
    options = suite.step_options(args)
    sides = {library: on(library, program, *options) for library in (REFERENCE, OURS)}
    if "compile" in args.peers:
        sides["compile"] = on(REFERENCE, program, *options, "--compile")
    absent = {}
    for peer, modules in PORTS.items():
        port = program.with_name(f"{peer}_{program.name}")
        if peer not in args.peers or not port.is_file():
            continue
        if missing := [module for module in modules if find_spec(module) is None]:
            absent[peer] = f"not installed: {', '.join(missing)}"
        else:
            sides[peer] = Side(peer, [sys.executable, port, *options])
    trial = alternate(sides, args.rounds, args.timeout, floor_python=sys.executable)
    trial.errors |= absent
    return trial


def print_row(name: str, *cells: str) -> None:
    print(f"{name:<16}", *(f"{cell:>16}" for cell in cells[:-2]), end=" ")
    print(*(f"{cell:>8}" for cell in cells[-2:]), flush=True)


def print_header(results: Results) -> None:
    print(f"{results.processor}. Milliseconds a step, and each peer's time over rushlight's.")
    print_row("program", OURS, *(PEERS[peer] for peer in results.peers), "of floor", "memory")


def print_program(name: str, results: Results) -> None:
    trial = results.trials[name]
    cells = [trial.cell(OURS, STEP, 1e3)]
    for peer in results.peers:
        lead = trial.lead(peer, STEP)
        cells.append(f"{trial.cell(peer, STEP, 1e3)} {times(lead) if lead else '':>7}")
    share = trial.share_of_floor() if trial.agrees(OURS) else None
    print_row(name, *cells, percent(share), times(trial.lead(REFERENCE, "peak_rss_mib")))


def print_means(results: Results) -> None:
    """Print each group's mean against the peers that run every program."""
    peers = [peer for peer in results.peers if peer not in PORTS]
    print(f"\n{'geometric mean':<33}", *(f"{PEERS[peer]:>16}" for peer in peers))
    for title, names in MEANS.items():
        trials = [results.trials.get(name) for name in names]
        if any(trials):
            leads = ([trial and trial.lead(peer, STEP) for trial in trials] for peer in peers)
            print(f"{title:<33}", *(f"{mean_cell(ratios):>16}" for ratios in leads))


def chart_file(text: str) -> Path:
    if Path(text).suffix not in (".png", ".svg"):
        raise argparse.ArgumentTypeError(f"{text} does not end in .png or .svg")
    return suite.output_file(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    suite.add_programs(parser, "core other")
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=list(PEERS), help="(default: all)"
    )
    suite.add_rounds(parser)
    suite.add_steps(parser)
    parser.add_argument(
        "--chart",
        type=chart_file,
        default=Path(tempfile.gettempdir(), "rushlight-benchmarks.png"),
        help="a .png or .svg file (default: %(default)s)",
    )
    stored = parser.add_mutually_exclusive_group()
    stored.add_argument("--json", type=suite.output_file, help="keep every run's report here")
    stored.add_argument(
        "--redraw", type=load_results, metavar="JSON", help="show kept results, and run nothing"
    )
    args = parser.parse_args()
    if find_spec("matplotlib") is None:
        parser.error("the chart needs matplotlib; scripts/bench installs it")
    return args


def main() -> int:
    args = parse_arguments()
    peers = [peer for peer in PEERS if peer == REFERENCE or peer in args.peers]
    results = args.redraw or Results(processor(), peers, {})
    print_header(results)
    if args.redraw:
        for name in results.trials:
            print_program(name, results)
    else:
        for program in suite.selected(args):
            results.trials[program.stem] = measure(program, args)
            print_program(program.stem, results)
            if args.json:  # An interrupted run keeps what it has.
                results.save(args.json)
    print_means(results)

    import chart  # Only now, or matplotlib's memory would count in every side's peak.

    bars = {
        name: {
            PEERS[peer]: trial.lead(peer, STEP)
            for peer in results.peers
            if peer in trial.runs or peer in trial.errors
        }
        for name, trial in results.trials.items()
    }
    chart.draw(bars, results.processor, args.chart)
    print(f"\nThe chart is in {args.chart}")
    return report_problems(results.trials)


if __name__ == "__main__":
    sys.exit(main())
