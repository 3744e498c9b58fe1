"""Compile a kernel's CUDA C with g++, so that the host can run it."""

import ctypes
import functools
import itertools
import subprocess
import tempfile
from pathlib import Path

from rushlight._backends import disk_cache
from rushlight._backends.cuda import nvrtc

HERE = Path(__file__).parent
OPTIONS = "-std=c++20 -O0 -w -fPIC -shared -pipe -fno-exceptions -fno-rtti -ffp-contract=off"
HEAD = 'extern "C" __global__ void'
_numbers = itertools.count()


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="emulated_gpu")


def _for_the_host(source):
    count = source[: source.index("{")].count("i64")
    arguments = ", ".join(["(i64*)words[0]", *(f"words[{at}]" for at in range(1, count))])
    has_barriers = "COMBINE_TEAM" in source
    if has_barriers:
        source = source.replace(HEAD, "static Thread").replace("return;", "co_return;")
    return f"""{nvrtc.prelude()}{source.replace(HEAD, "static void")}
extern "C" {{ int parameter_count = {count}; }}
extern "C" int launch(unsigned blocks, unsigned threads, i64* words) {{
    auto start = [=] {{ return kernel({arguments}); }};
    return run_{"with_barriers" if has_barriers else "plain"}(blocks, threads, start);
}}
"""


def _compile(text):
    path = Path(_folder().name, "built.so")
    command = ["g++", *OPTIONS.split(), "-nodefaultlibs", f"-I{HERE}", "-o", path, "-xc++", "-"]
    done = subprocess.run([*command, "-lm", "-lgcc"], input=text, text=True, capture_output=True)
    assert not done.returncode, done.stderr
    return path.read_bytes()


def binary(source):
    """What stands for a cubin."""
    text = _for_the_host(source)
    key = OPTIONS + (HERE / "cuda_fp16.h").read_text() + text
    return disk_cache.cached(key, lambda: _compile(text))


def load(contents):
    path = Path(_folder().name, f"{next(_numbers)}.so")
    path.write_bytes(contents)
    library = ctypes.CDLL(str(path))
    path.unlink()
    return library
