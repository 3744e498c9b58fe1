"""Print how long `import rushlight` and `import torch` take, each in new processes, in turn."""

import statistics
import subprocess
import sys

PROGRAM = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def seconds(library):
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(library)]))


if __name__ == "__main__":
    rounds = [(seconds("rushlight"), seconds("torch")) for _ in range(7)]
    ours, theirs = map(statistics.median, zip(*rounds))
    print(f"rushlight {ours:.3f} s, torch {theirs:.3f} s: {theirs / ours:.1f}x")
