"""Time pretrained ResNet-18 as a C++ program against the same model in Python.

Run it with ``rushlight run``. The program's answers are checked against Python's.
"""

import argparse
import runpy
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent


def python_seconds(model, pixels, steps):
    for _ in range(steps):
        start = time.perf_counter()
        model(pixels)[0, 0].item()
        yield time.perf_counter() - start


@torch.no_grad()
def compare(model, folder, batch, args):
    pixels = torch.randint(256, (batch, 224, 224, 3), dtype=torch.uint8)
    arrays = {"pixels": pixels.clone().numpy(), "expected": model(pixels).numpy()}
    save_file(arrays, folder / "inputs")
    command = [folder / "timed", folder / "resnet.safetensors", folder / "inputs", str(args.steps)]
    rounds = []
    for _ in range(args.rounds):
        python = statistics.median(python_seconds(model, pixels, args.steps))
        cpp = statistics.median(map(float, subprocess.check_output(command).split()))
        rounds.append((1000 * python, 1000 * cpp, python / cpp))
    python, cpp, ratio = map(statistics.median, zip(*rounds))
    print(f"batch {batch}: Python {python:.1f} ms, C++ {cpp:.1f} ms: {ratio:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=9)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    example = runpy.run_path(str(HERE.parent / "examples/resnet_in_cpp/export.py"))
    model = example["load_model"]()
    with tempfile.TemporaryDirectory() as name:
        example["export"](model, folder := Path(name))
        sources = [HERE / "exported.cpp", *folder.glob("*.o")]
        build = ["g++", "-std=c++17", "-O2", "-I", folder, *sources, "-pthread"]
        subprocess.check_call([*build, "-o", folder / "timed"])
        print(f"the program has {(folder / 'timed').stat().st_size / 1e6:.1f} MB")
        for batch in (1, 8):
            compare(model, folder, batch, args)


if __name__ == "__main__":
    main()
