"""Compare gpt_train's throughput on several ranks with that on one, at one thread a rank.

Each rank takes a whole batch. Ranks that exchange nothing show what the machine itself allows, and
the times of a bare all_reduce are for the cost model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time


def median_seconds(work, repeats):
    times = []
    for at in range(repeats + 3):
        start = time.perf_counter()
        work(at)
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def work_as_rank(steps):
    import gpt_train
    import torch
    import torch.distributed as dist

    dist.init_process_group("mpi")
    rank, size, model = dist.get_rank(), dist.get_world_size(), gpt_train.GPT()
    grads, number = torch.ones(sum(each.numel() for each in model.parameters())), torch.ones(1)
    model = torch.nn.parallel.DistributedDataParallel(model) if size > 1 else model
    step = gpt_train.setup("cpu", lambda: model)
    apart = gpt_train.setup("cpu")
    report = {
        "apart": median_seconds(lambda at: (apart(at), dist.barrier()), steps),
        "step": median_seconds(lambda at: step(at * size + rank), steps),
        "gradients": median_seconds(lambda _: dist.all_reduce(grads, dist.ReduceOp.MAX), steps),
        "number": median_seconds(lambda _: dist.all_reduce(number, dist.ReduceOp.MAX), 200),
        "bytes": grads.nbytes,
    }
    if rank == 0:
        print(json.dumps(report))


def measure(count, steps):
    command = [sys.executable, "-m", "rushlight", "run", "--nproc", str(count), __file__]
    settings = os.environ | {"OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([*command, "--steps", str(steps)], env=settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"ranks": 2, "rounds": 5, "steps": 15}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="(%(default)s)")
    args = parser.parse_args()
    if "RANK" in os.environ:
        work_as_rank(args.steps)
        return
    rounds = [[measure(n, args.steps) for n in (1, args.ranks)] for _ in range(args.rounds)]
    gains = sorted(args.ranks * one["step"] / many["step"] for one, many in rounds)
    one, many = (
        {key: statistics.median(x[key] for x in side) for key in side[0]} for side in zip(*rounds)
    )
    print(
        f"a step: {1000 * one['step']:.0f} ms alone, {1000 * many['step']:.0f} ms on {args.ranks}"
    )
    print(f"throughput: {statistics.median(gains):.2f}x, from {gains[0]:.2f}x to {gains[-1]:.2f}x")
    print(f"ranks that only wait for one another: {1000 * many['apart']:.0f} ms a step")
    print(f"all_reduce of one number: {1e6 * many['number']:.0f} µs")
    print(f"all_reduce of {many['bytes'] / 1e6:.1f} MB: {1000 * many['gradients']:.1f} ms")


if __name__ == "__main__":
    main()
