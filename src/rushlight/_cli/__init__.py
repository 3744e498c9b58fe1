"""The ``rushlight`` command."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence

from rushlight import compat
from rushlight._cli import launching, ranks, watching
from rushlight._cli.launching import Refusal
from rushlight._runtime import barrier
from rushlight._version import VERSION

_USAGE = """\
usage: rushlight run [OPTIONS] PROGRAM [ARGS...]    run a Python file with `torch` meaning rushlight
       rushlight run [OPTIONS] -m MODULE [ARGS...]  run a module in the same way
       rushlight profile [-o FILE] [OPTIONS] ...    run either, and show where the time went
       rushlight cpp [--cpu CPU] FOLDER             write the C++ library into a folder
       rushlight info                               print versions, threads and cache folder
       rushlight --version

options: --trap-nonfinite  raise FloatingPointError at the first op that makes a NaN or infinity
         --explain         at the end, say why each barrier, compile and kernel boundary happened
         --nproc N         for run: start N ranks for torch.distributed, and share the cores
         -o FILE           where profile writes its report (rushlight-profile.html)
         --cpu CPU         native (the default), x86-64, x86-64-v2, x86-64-v3 or x86-64-v4"""
_DEFAULT_REPORT = "rushlight-profile.html"


def main(argv: Sequence[str] | None = None) -> None:
    try:
        _obey(list(sys.argv[1:] if argv is None else argv))
    except Refusal as refusal:
        print(f"rushlight: {refusal}", file=sys.stderr)
        sys.exit(2)
    except SystemExit:
        raise
    except BaseException as error:
        # The interpreter reports it, and so picks the exit status: Ctrl-C ends by SIGINT.
        launching.hide_launcher_frames(error)
        raise


def _obey(words: list[str]) -> None:
    # Not argparse: whatever follows the program's name is the program's, even "--" or "-h".
    match words:
        case ["-h" | "--help"] | ["run" | "profile" | "info" | "cpp", "-h" | "--help"]:
            print(_USAGE)
        case ["--version"]:
            print(f"rushlight {VERSION}")
        case ["info"]:
            _print_info()
        case ["cpp", folder] if not folder.startswith("-"):
            _write_cpp(folder, "native")
        case ["cpp", "--cpu", cpu, folder] | ["cpp", folder, "--cpu", cpu]:
            _write_cpp(folder, cpu)
        case ["cpp", *_]:
            raise _misuse("cpp needs one folder")
        case ["run" | "profile" as command, *arguments]:
            _run(command, arguments or ranks.passed_arguments())
        case []:
            raise _misuse("a command is needed")
        case unknown:
            raise _misuse(f"unknown command {' '.join(unknown)!r}")


def _misuse(cause: str) -> Refusal:
    return Refusal(f"{cause}\n{_USAGE}")


def _print_info() -> None:
    import platform
    from importlib.metadata import version

    from rushlight._backends import cpu
    from rushlight._backends.cuda import driver

    facts = {"rushlight": VERSION, "Python": platform.python_version()}
    facts |= {"NumPy": version("numpy"), "llvmlite": version("llvmlite")} | cpu.describe()
    count, missing = driver.probe()
    names = (driver.properties(index)["name"].decode() for index in range(count))
    facts["GPUs"] = ", ".join(names) or f"none: {missing}"
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {value}")


def _write_cpp(folder: str, cpu: str) -> None:
    from pathlib import Path

    from rushlight._backends.cpu.host import named_target
    from rushlight._cpp import folders

    try:
        folders.write(Path(folder), folders.library_files(named_target(cpu)))
    except (ValueError, OSError) as error:
        raise Refusal(str(error)) from None


def _run(command: str, arguments: list[str]) -> None:
    flags, output, count = set(), _DEFAULT_REPORT, None
    while True:
        match arguments:
            case ["--trap-nonfinite" | "--explain" as flag, *arguments]:
                flags.add(flag)
            case ["--nproc"] if command == "run":
                raise _misuse("--nproc needs a number")
            case ["--nproc", number, *rest] if command == "run":
                count, arguments = number, rest
            case [option, *rest] if command == "run" and option.startswith("--nproc="):
                count, arguments = option.partition("=")[2], rest
            case ["-o"] if command == "profile":
                raise _misuse("-o needs the name of a file")
            case ["-o", name, *rest] if command == "profile":
                output, arguments = name, rest
            case _:
                break
    start = _starter(command, arguments)
    if count is not None:
        ranks.start(count, [*flags, *arguments])
    compat.install()
    with contextlib.ExitStack() as stack:
        stack.enter_context(ranks.in_its_place())
        if command == "profile":
            stack.enter_context(watching.profiled(output, arguments))
        if "--explain" in flags:
            stack.enter_context(watching.explained())
        if "--trap-nonfinite" in flags:
            stack.enter_context(watching.trapped())
        start()
        barrier.settle_checks(watches=False)  # Here, unlike at exit, an error sets the status.


def _starter(command: str, arguments: list[str]) -> Callable[[], None]:
    match arguments:
        case [] | ["-m"] | ["--"]:
            raise _misuse(f"{command} needs a program, or -m and a module")
        case ["-m", name, *rest]:
            return functools.partial(launching.run_module, name, rest)
        case ["--", path, *rest]:
            return functools.partial(launching.run_path, path, rest)
        case [option, *rest] if option.startswith("-m"):
            return functools.partial(launching.run_module, option[2:], rest)
        case [option, *_] if option.startswith("-"):
            raise _misuse(f"{command} has no option {option!r}")
    return functools.partial(launching.run_path, arguments[0], arguments[1:])
