"""The ``rushlight`` command.

``run`` starts a program in this process, with ``torch`` meaning rushlight. All that the program or
its caller can see of how it started and ended must be as under ``python``.
"""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any, NoReturn

from rushlight import compat
from rushlight._version import VERSION

_USAGE = """\
usage: rushlight run PROGRAM [ARGS...]    run a Python file with `torch` meaning rushlight
       rushlight run -m MODULE [ARGS...]  run a module in the same way
       rushlight info                     print versions, vector width, threads and cache folder
       rushlight --version"""

# What `python -m` calls. The public run_module() would undo __main__ before threads and atexit end.
_run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def main(argv: Sequence[str] | None = None) -> None:
    # Not argparse: whatever follows the program's name is the program's, even "--" or "-h".
    match list(sys.argv[1:] if argv is None else argv):
        case ["-h" | "--help"] | ["run" | "info", "-h" | "--help"]:
            print(_USAGE)
        case ["--version"]:
            print(f"rushlight {VERSION}")
        case ["info"]:
            _print_info()
        case ["run", *arguments]:
            _run(arguments)
        case []:
            _fail("a command is needed", _USAGE)
        case unknown:
            _fail(f"unknown command {' '.join(unknown)!r}", _USAGE)


def _fail(*lines: str) -> NoReturn:
    print("rushlight: " + "\n".join(lines), file=sys.stderr)
    sys.exit(2)


def _print_info() -> None:
    import platform
    from importlib.metadata import version

    from rushlight._backends import cpu

    facts = {"rushlight": VERSION, "Python": platform.python_version()}
    facts |= {"NumPy": version("numpy"), "llvmlite": version("llvmlite")} | cpu.describe()
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {value}")


def _run(arguments: list[str]) -> None:
    compat.install()
    try:
        match arguments:
            case [] | ["-m"] | ["--"]:
                _fail("run needs a program, or -m and a module", _USAGE)
            case ["-m", name, *rest]:
                _run_module(name, rest)
            case ["--", path, *rest]:
                _run_path(path, rest)
            case [option, *rest] if option.startswith("-m"):
                _run_module(option[2:], rest)
            case [option, *_] if option.startswith("-"):
                _fail(f"run has no option {option!r}", _USAGE)
            case [path, *rest]:
                _run_path(path, rest)
    except SystemExit:
        raise
    except BaseException as error:
        # The interpreter reports it, and so picks the exit status: Ctrl-C ends by SIGINT.
        _hide_launcher_frames(error)
        raise


def _run_module(name: str, arguments: list[str]) -> None:
    _new_main(["-m", *arguments], os.getcwd())
    _run_module_as_main(name)


def _run_path(path: str, arguments: list[str]) -> None:
    absolute = os.path.join(os.getcwd(), path)
    if pkgutil.get_importer(absolute):  # A folder or a zip file, with a __main__.py in it.
        _new_main([path, *arguments], absolute)
        if sys.flags.safe_path:
            sys.path.insert(0, absolute)
        _run_module_as_main("__main__", alter_argv=False)
        return
    try:
        with open(absolute, "rb") as file:
            source = file.read()
    except OSError as error:
        _fail(f"can't open file {absolute!r}: [Errno {error.errno}] {error.strerror}")
    namespace = _new_main([path, *arguments], os.path.dirname(os.path.realpath(path)))
    is_bytecode = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_bytecode else SourceFileLoader)("__main__", absolute)
    namespace.update(__file__=absolute, __cached__=None, __loader__=loader)
    code: Any = (
        loader.get_code("__main__")
        if is_bytecode
        else compile(source, absolute, "exec", dont_inherit=True)
    )
    exec(code, namespace)


def _new_main(argv: list[str], folder: str) -> dict[str, Any]:
    """Replace what the interpreter set up for the launcher, and return the program's globals."""
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    module = sys.modules["__main__"] = ModuleType("__main__")
    if "__mp_main__" in sys.modules:  # Workers pickle the program's classes under this name.
        sys.modules["__mp_main__"] = module
    vars(module).update(__builtins__=builtins, __annotations__={})
    return vars(module)


def _hide_launcher_frames(error: BaseException) -> None:
    """Have ``error`` reach ``sys.excepthook`` with a traceback that starts in the program."""
    start = error.__traceback__
    while start and start.tb_frame.f_globals is globals():
        start = start.tb_next
    programs_hook = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, traceback: Any) -> None:
        sys.excepthook = programs_hook
        if value is error:
            traceback = value.__traceback__ = sys.last_traceback = start
        programs_hook(kind, value, traceback)

    sys.excepthook = hook
