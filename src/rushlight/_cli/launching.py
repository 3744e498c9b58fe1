"""Start a program in this process.

All that the program or its caller can see of how it started and ended must be as under ``python``.
"""

from __future__ import annotations

import builtins
import contextlib
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

_HIDDEN = (os.path.dirname(__file__) + os.sep, contextlib.__file__)  # The launcher's frames.
# What `python -m` calls. The public run_module() would undo __main__ before threads and atexit end.
_run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


class Refusal(Exception):
    """The command cannot start its program."""


def run_module(name: str, arguments: list[str]) -> None:
    _new_main(["-m", *arguments], os.getcwd())
    _run_module_as_main(name)


def run_path(path: str, arguments: list[str]) -> None:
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
        cause = f"[Errno {error.errno}] {error.strerror}"
        raise Refusal(f"can't open file {absolute!r}: {cause}") from None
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


def hide_launcher_frames(error: BaseException) -> None:
    """Have ``error`` reach ``sys.excepthook`` with a traceback that starts in the program."""
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename.startswith(_HIDDEN):
        start = start.tb_next
    programs_hook = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, traceback: Any) -> None:
        sys.excepthook = programs_hook
        if value is error:
            traceback = value.__traceback__ = sys.last_traceback = start
        programs_hook(kind, value, traceback)

    sys.excepthook = hook
