"""Print what the profiler and the trap cost, and how well kernels' clock readings convert."""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import rushlight as rl
from rushlight._insight import clock


def converter(args):
    """The error is measured on pairs that were taken between the two calibrations."""
    first, pairs = clock.measure_pairs(), []
    for _ in range(args.pairs):
        pairs.append(clock.measure_pair())
        time.sleep(0)
    convert = clock.converter(first, clock.measure_pairs())
    errors = [convert(each.ticks) - each.wall for each in pairs]
    low, _, high = statistics.quantiles(errors)
    median = statistics.median(map(abs, errors))
    print(f"converter, {args.pairs} pairs: median error {median:.0f} ns, IQR {high - low:.0f} ns")


def interleaved(contexts, work, rounds):
    """Return each round's seconds for each context: of the work alone, and with entry and exit."""
    alone, whole = ({name: [] for name in contexts} for _ in range(2))
    names = list(contexts)
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            before = time.perf_counter()
            with contexts[name]():
                start = time.perf_counter()
                work()
                end = time.perf_counter()
            if turn:  # The first round compiles.
                alone[name].append(end - start)
                whole[name].append(time.perf_counter() - before)
    return alone, whole


def gpt_train(args):
    rl.compat.install()
    import gpt_train

    step, numbers = gpt_train.setup(rl.device("cpu")), itertools.count()

    def work():
        for _ in range(args.steps):
            step(next(numbers))

    contexts = {
        "plain": contextlib.nullcontext,
        "plain again (the noise)": contextlib.nullcontext,
        "profile with shapes": lambda: rl.profiler.profile(record_shapes=True),
        "trap": rl.debug.trap_nonfinite,
    }
    work()
    _, times = interleaved(contexts, work, args.rounds)
    plain = times.pop("plain")
    print(f"gpt_train, plain: {statistics.median(plain) / args.steps * 1e3:.1f} ms a step")
    for name, spent in times.items():
        ratio = statistics.median(ours / base for ours, base in zip(spent, plain))
        print(f"gpt_train, {name}: {ratio - 1:+.1%}")


def tiny_ops(args):
    import torch

    def work():
        for _ in range(args.ops):
            x + x

    def unrecorded():
        for _ in range(args.ops):
            with library.profiler.record_function("range"):
                pass

    def each(seconds):
        return statistics.median(seconds) / args.ops * 1e6

    for library in (rl, torch):
        x, name, off = library.ones(8), library.__name__, {"off": contextlib.nullcontext}
        fresh = each(interleaved(off, work, args.rounds)[0]["off"])
        contexts = off | {"on": lambda lib=library: lib.profiler.profile(record_shapes=True)}
        alone, whole = interleaved(contexts, work, args.rounds)
        plain, ranges = (
            each(alone["off"]),
            each(interleaved(off, unrecorded, args.rounds)[0]["off"]),
        )
        print(
            f"tiny op, {name}: {fresh:.2f} us before any profile, {plain:.2f} us switched off; "
            f"profiling adds {each(alone['on']) - plain:.2f} us while recording, "
            f"{each(whole['on']) - plain:.2f} us with start and stop; "
            f"record_function when off takes {ranges:.2f} us"
        )


def many_events(args):
    def one_kernel():
        (x * rl.ones(5000, 1)).sum().item()

    x, profile = rl.ones(8), rl.profiler.profile(record_shapes=True)
    one_kernel()  # So that the compiler's imports are not counted.
    tracemalloc.start()
    with profile as prof:
        for _ in range(args.events):
            x + x
        one_kernel()  # Now the export has linking to do too.
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    with tempfile.TemporaryDirectory() as folder:
        path, start = os.path.join(folder, "trace.json"), time.perf_counter()
        prof.export_chrome_trace(path)
        spent, size = time.perf_counter() - start, os.path.getsize(path)
    print(
        f"{args.events} events: {held / 1e6:.1f} MB held, "
        f"exported in {spent:.2f} s to {size / 1e6:.0f} MB"
    )


PARTS = {each.__name__: each for each in (converter, gpt_train, tiny_ops, many_events)}


def run_part(name, args):
    PARTS[name](args)
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--pairs", type=int, default=10_001, help="readings of both clocks")
    parser.add_argument("--rounds", type=int, default=15, help="interleaved rounds")
    parser.add_argument("--steps", type=int, default=3, help="steps of gpt_train in a round")
    parser.add_argument("--ops", type=int, default=10_000, help="tiny ops in a round")
    parser.add_argument("--events", type=int, default=1_000_000, help="events to hold and export")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    # Each part has a process: one needs the real PyTorch, and another puts rushlight in its place.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in args.parts or PARTS:
            pool.submit(run_part, name, args).result()


if __name__ == "__main__":
    main()
