"""Time from launch to a program's first result, with empty compiler caches and with a warm one.

With empty caches the peer is torch.compile, and with a warm cache it is eager PyTorch.
"""

import argparse
import sys
from pathlib import Path

import suite
from trials import (
    OURS,
    REFERENCE,
    Trial,
    alternate,
    mean_cell,
    on,
    processor,
    report_problems,
    times,
)

FIRST = "first_result_s"
# The peer's side and rushlight's, for each state of the caches.
PAIRS = {"empty": ("torch.compile", "rushlight cold"), "warm": (REFERENCE, OURS)}


def measure(program: Path, args: argparse.Namespace) -> Trial:
    arguments = (program, "--steps=1", "--warmup=1")
    sides = {library: on(library, *arguments) for library in (REFERENCE, OURS)}
    alternate(sides, 1, args.timeout)  # This fills rushlight's cache, and the system's for both.
    if "empty" in args.caches:
        peer, ours = PAIRS["empty"]
        sides[peer] = on(REFERENCE, *arguments, "--compile", empty_caches=True)
        sides[ours] = on(OURS, *arguments, empty_caches=True)
    return alternate(sides, args.rounds, args.timeout)


def print_row(name: str, groups: list[tuple[str, str, str]]) -> None:
    print(f"{name:<16}", *("{:>14} {:>14} {:>8}".format(*group) for group in groups), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    suite.add_programs(parser, "core")
    parser.add_argument(
        "--caches", nargs="+", choices=PAIRS, default=list(PAIRS), help="(default: both)"
    )
    suite.add_rounds(parser)
    args = parser.parse_args()
    pairs = [PAIRS[state] for state in args.caches]

    print(f"{processor()}. Seconds to the first result, and the peer's over rushlight's.")
    print_row("program", [(peer, ours, "ratio") for peer, ours in pairs])
    trials = {}
    for program in suite.selected(args):
        trial = trials[program.stem] = measure(program, args)
        groups = [
            (trial.cell(peer, FIRST), trial.cell(ours, FIRST), times(trial.lead(peer, FIRST, ours)))
            for peer, ours in pairs
        ]
        print_row(program.stem, groups)
    leads = ([trial.lead(peer, FIRST, ours) for trial in trials.values()] for peer, ours in pairs)
    print_row("geometric mean", [("", "", mean_cell(ratios)) for ratios in leads])
    return report_problems(trials)


if __name__ == "__main__":
    sys.exit(main())
