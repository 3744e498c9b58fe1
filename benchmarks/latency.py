"""Print the latency of small models at batch 1, called plainly and through torch.jit.trace.

A call runs under no_grad and includes reading its result.
"""

import argparse
import sys

import suite
from trials import OURS, REFERENCE, Trial, alternate, on, processor, report_problems, times

MODELS = ("mlp", "transformer")
# PyTorch's side and rushlight's, for each way to call a model.
PAIRS = {"plain": (REFERENCE, OURS), "traced": ("torch traced", "rushlight traced")}
CALL = "call_us"
ROW = "{:<12} {:<7} {:>10} {:>10} {:>7}"


def measure(model: str, args: argparse.Namespace) -> Trial:
    sides = {
        name: on(library, suite.HERE / "latency_calls.py", model, mode, str(args.calls))
        for mode, names in PAIRS.items()
        for name, library in zip(names, (REFERENCE, OURS))
    }
    return alternate(sides, args.rounds, args.timeout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--calls", type=suite.count, default=1000, help="timed calls in a run")
    suite.add_rounds(parser)
    args = parser.parse_args()

    print(f"{processor()}. Median microseconds a call, and PyTorch's over rushlight's.")
    print(ROW.format("model", "call", REFERENCE, OURS, "ratio"))
    trials = {}
    for model in args.models:
        trial = trials[model] = measure(model, args)
        for mode, (theirs, ours) in PAIRS.items():
            cells = trial.cell(theirs, CALL), trial.cell(ours, CALL)
            ratio = times(trial.lead(theirs, CALL, ours))
            print(ROW.format(model, mode, *cells, ratio), flush=True)
    return report_problems(trials)


if __name__ == "__main__":
    sys.exit(main())
