"""Time the programs' matrix products on rushlight, NumPy and PyTorch, through their public APIs.

Each library has a process, and they take turns on each product. One timing covers several
products of distinct operands, the same for every library, with all the results held.
"""

import argparse
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import ml_dtypes
import numpy as np
import suite
from matmul_shapes import PRODUCTS, Product
from trials import OURS, in_turn, percent, processor

DTYPES = {"float32": np.float32, "float64": np.float64, "bfloat16": ml_dtypes.bfloat16}
MOST_SETS, ENOUGH_FLOP, ENOUGH_ELEMENTS = 16, 1e9, 2**24
PAUSE = 0.2  # seconds: idle BLAS and OpenMP threads spin for up to a tenth of a second


def prepare_environment() -> None:
    """Set what every library's process inherits."""
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they pin OpenBLAS to slow kernels
        os.environ.pop(variable, None)
    # glibc must reuse freed results, or page faults would be counted as the peers' arithmetic.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**32))


def operand_sets(product: Product, dtype: str) -> list[list[np.ndarray]]:
    """Return seeded pairs of operands, each as it is stored, before any transposition."""
    batch = (product.batch,) if product.batch > 1 else ()
    sizes = (product.rows, product.depth), (product.depth, product.columns)
    shapes = [batch + (s[::-1] if form == "T" else s) for s, form in zip(sizes, product.layout)]
    elements = sum(map(math.prod, shapes))
    count = math.ceil(min(MOST_SETS, ENOUGH_FLOP / product.flop, ENOUGH_ELEMENTS / elements))
    rng = np.random.default_rng(0)
    return [
        [(rng.random(shape, np.float32) - 0.5).astype(DTYPES[dtype]) for shape in shapes]
        for _ in range(count)
    ]


def oriented(operands: list[Any], product: Product) -> list[Any]:
    return [each.mT if form == "T" else each for each, form in zip(operands, product.layout)]


def to_library(array: np.ndarray, library: Any, dtype: str) -> Any:
    if library is np:
        return array
    return library.tensor(array.astype(np.float64), dtype=getattr(library, dtype))


def to_numpy(result: Any) -> np.ndarray:
    return result if isinstance(result, np.ndarray) else result.double().numpy()


def tolerance_used(result: np.ndarray, operands: list[np.ndarray], dtype: str) -> float:
    """Return the error against float64, over what rounding the sums and the result explains."""
    left, right = (each.astype(np.float64) for each in operands)
    exact = left @ right
    typical = np.sqrt(np.mean(exact**2))
    summing = np.finfo(np.float64 if dtype == "float64" else np.float32).eps
    storing = float(ml_dtypes.finfo(DTYPES[dtype]).eps)
    allowed = (storing + 4 * summing * math.sqrt(left.shape[-1])) * (np.abs(exact) + typical)
    return float(np.max(np.abs(result - exact) / allowed))


def repeat(work: Callable[[], list[Any]], seconds: float) -> tuple[float, list[Any]]:
    """Return the median time of ``work``, and its last results."""
    work()  # The first call compiles.
    spent: list[float] = []
    while len(spent) < 3 or sum(spent) < seconds:
        results = None  # Their memory is free for the next ones.
        start = time.perf_counter()
        results = work()
        spent.append(time.perf_counter() - start)
    return statistics.median(spent), results


def measure(name: str, product: Product, dtype: str, seconds: float) -> tuple[float, bool]:
    """Return one library's GFLOP/s on a product, and whether its values were right."""
    library = importlib.import_module(name)
    barrier = library.lazy.mark_step if name == OURS else lambda: None
    arrays = operand_sets(product, dtype)
    pairs = [oriented([to_library(a, library, dtype) for a in pair], product) for pair in arrays]
    barrier()

    def work() -> list[Any]:
        results = [library.matmul(left, right) for left, right in pairs]
        barrier()
        return results

    spent, results = repeat(work, seconds)
    right = all(
        tolerance_used(to_numpy(result), oriented(pair, product), dtype) <= 1
        for result, pair in zip(results, arrays, strict=True)
    )
    return len(pairs) * product.flop / spent / 1e9, right


def compare(
    product: Product, workers: dict[str, Executor], args: argparse.Namespace
) -> tuple[dict[str, list[float]], set[str]]:
    """Return each library's rate in each round, and the libraries that were wrong."""
    rates: dict[str, list[float]] = {name: [] for name in workers}
    wrong = set()
    for round_number in range(args.rounds):
        for name in in_turn(workers, round_number):
            time.sleep(PAUSE)
            job = workers[name].submit(measure, name, product, args.dtype, args.seconds)
            rate, right = job.result()
            rates[name].append(rate)
            if not right:
                wrong.add(name)
    return rates, wrong


def share_of_faster_peer(rates: dict[str, list[float]]) -> float:
    return min(
        statistics.median(ours / theirs for ours, theirs in zip(rates[OURS], rates[peer]))
        for peer in rates
        if peer != OURS
    )


def print_row(model: str, role: str, size: str, layout: str, *cells: str) -> None:
    print(f"{model:<15}{role:<22}{size:>19} {layout:<2}", *(f"{c:>9}" for c in cells), flush=True)


def sweep(products: list[Product], workers: dict[str, Executor], args: argparse.Namespace) -> int:
    print(f"{processor()}. GFLOP/s in {args.dtype}, and rushlight's share of the faster peer.")
    print_row("model", "product", "rows x depth x cols", "", *workers, "share")
    shares = []
    for product in products:
        rates, wrong = compare(product, workers, args)
        share = None if wrong else share_of_faster_peer(rates)
        cells = ("wrong" if n in wrong else f"{statistics.median(rates[n]):.1f}" for n in rates)
        print_row(product.model, product.role, product.size, product.layout, *cells, percent(share))
        if not wrong:
            shares.append(share)
    if shares:
        print(
            f"Over {len(shares)} of {len(products)} products, the mean share is "
            f"{statistics.fmean(shares):.0%} and the geometric mean is "
            f"{statistics.geometric_mean(shares):.0%}."
        )
    return int(len(shares) < len(products))


def main() -> int:
    models = list(dict.fromkeys(product.model for product in PRODUCTS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models, default=models, metavar="NAME")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--rounds", type=suite.count, default=3, help="turns of each library")
    parser.add_argument("--seconds", type=float, default=0.2, help="of repeats in each turn")
    args = parser.parse_args()

    prepare_environment()
    names = [OURS, "torch"] if args.dtype == "bfloat16" else [OURS, "numpy", "torch"]
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in names}
        return sweep([each for each in PRODUCTS if each.model in args.models], workers, args)


if __name__ == "__main__":
    sys.exit(main())
