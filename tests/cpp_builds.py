"""Build and run C++ programs on what rushlight writes."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rushlight as rl
from rushlight._cpp.objects import DTYPES

HERE = Path(__file__).parent / "export"
STRICT = ("-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread")
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def tool(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True)
    assert not done.returncode, (done.stdout[-2000:] + done.stderr[:6000]).decode(errors="replace")
    return done.stdout


def build(source, *folders, compiler="g++", options=SANITIZED):
    program = folders[0] / f"{Path(source).stem}-{compiler}"
    objects = [path for folder in folders for path in folder.glob("*.o")]
    includes = [f"-I{each}" for each in (*folders, HERE)]
    run(tool(compiler), *STRICT, *options, *includes, source, *objects, "-o", program)
    return program


def evaluate(cases, *folders, prelude=""):
    """Each case is a C++ expression and the tensors that it calls ``in``.

    Return each one's tensors, or the message that it throws.
    """
    expressions = {text: at for at, text in enumerate(dict.fromkeys(text for text, _ in cases))}
    arrays, lines = {}, []
    for text, tensors in cases:
        lines.append(f"{expressions[text]} {len(tensors)}")
        for x in tensors:
            span = x.detach().as_strided((x._layout.span,), (1,))
            arrays[key := str(len(arrays))] = span._storage.read(span._layout).copy()
            lines.append(" ".join(map(str, [key, x.ndim, *x.shape, *x.stride()])))
    folder = folders[0]
    safetensors.numpy.save_file(arrays, folder / "inputs.safetensors")
    (folder / "cases.txt").write_text("\n".join(lines))
    functions = "".join(f"    CASE({text}),\n" for text in expressions)
    table = f"const std::vector<Case> cases = {{\n{functions}}};\n"
    (folder / "cases.cpp").write_text(f'#include "evaluating.hpp"\n{prelude}\n{table}')
    program = build(folder / "cases.cpp", *folders)
    output = iter(run(program, folder / "inputs.safetensors", folder / "cases.txt").splitlines())
    return [_outcome(output) for _ in cases]


def _outcome(lines):
    head = next(lines).decode()
    return [_tensor(next(lines)) for _ in range(int(head))] if head.isdigit() else head


def _tensor(line):
    contents, kind, *shape = line.decode().split(" ")
    dtype = DTYPES[int(kind)]
    array = np.frombuffer(bytes.fromhex(contents), dtype._numpy).reshape(list(map(int, shape)))
    return rl.tensor(array.astype(np.float32) if dtype is rl.bfloat16 else array).to(dtype)
