"""Print how a training step's arithmetic, time and memory grow at ten times the batch or length.

Each size runs in a new process. Memory is the peak above what the library's imports take.
"""

import argparse
import sys

import suite
from trials import OURS, REFERENCE, Trial, alternate, on, processor, report_problems, times

# The model, then its batch and length at the base size and at ten times that.
CASES = {
    "mlp_batch": ("mlp", (512, 1), (5120, 1)),
    "cnn_batch": ("cnn", (16, 1), (160, 1)),
    "lstm_batch": ("lstm", (16, 32), (160, 32)),
    "lstm_length": ("lstm", (16, 32), (16, 320)),
    "transformer_length": ("transformer", (1, 256), (1, 2560)),
}
MEASURES = {"gflop": "GFLOP", "step_ms": "ms a step", "added_mib": "MiB"}


def measure(model: str, size: tuple[int, int], args: argparse.Namespace) -> Trial:
    arguments = (suite.HERE / "scaling_step.py", model, *map(str, size))
    sides = {library: on(library, *arguments) for library in (REFERENCE, OURS)}
    return alternate(sides, args.rounds, args.timeout)


def growth(small: Trial, large: Trial, side: str, key: str) -> str:
    if not (small.ran(side) and large.ran(side)):
        return "failed"
    if side in small.problems() or side in large.problems():
        return "wrong"
    before, after = small.median(side, key), large.median(side, key)
    return f"{before:.1f} to {after:.1f} {times(after / before if before else None):>7}"


def print_row(case: str, library: str, *cells: str) -> None:
    print(f"{case:<19}{library:<10}", *(f"{cell:>24}" for cell in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    suite.add_rounds(parser, default=1)
    args = parser.parse_args()

    print(f"{processor()}. Each figure at the base size, at ten times that, and their ratio.")
    print_row("case", "library", *MEASURES.values())
    trials = {}
    for case in args.cases:
        model, *sizes = CASES[case]
        small, large = (measure(model, size, args) for size in sizes)
        trials |= {f"{case} at the base size": small, f"{case} at ten times": large}
        for side in (OURS, REFERENCE):
            print_row(case, side, *(growth(small, large, side, key) for key in MEASURES))
    return report_problems(trials)


if __name__ == "__main__":
    sys.exit(main())
