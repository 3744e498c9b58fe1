"""What other libraries look for in ``torch``, and rushlight itself has no use for."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import rushlight
from rushlight.compat._stand_ins import (
    custom_op,
    load_library,
    marking,
    nothing,
    unchanged,
    unsupported,
)

# These import, with any module under them, and any name in them raises when it is used.
ABSENT = """
    ao fx library nested onnx ops quantization sparse _custom_ops _prims_common
    distributed.algorithms distributed.checkpoint distributed.device_mesh distributed.elastic
    distributed.fsdp distributed.nn distributed.optim distributed.rpc distributed.tensor
    distributed._composable distributed._functional_collectives distributed._tensor
    nn.attention.flex_attention nn.quantized utils.cpp_extension
    _dynamo._trace_wrapped_higher_order_op _dynamo.utils
""".split()  # noqa: SIM905
# These exist only under the alias.
EMPTY = ("_C", "jit.annotations", "overrides")
MOVED = {"utils._pytree": "compat._pytree", "_lazy": "lazy"}


def _check_with(error: type[Exception], holds: Any, message: Any = None) -> None:
    if not holds:
        raise error(message() if callable(message) else message or "a check failed")


def _check_tensor_all_with(error: type[Exception], holds: Any, message: Any = None) -> None:
    _check_with(error, holds.all(), message)


def _progress_bar(*args: Any, **kwargs: Any) -> Any:
    try:
        return importlib.import_module("tqdm").tqdm(*args, **kwargs)
    except ImportError:
        return contextlib.nullcontext(type("Silent", (), {"update": nothing, "n": 0})())


# Libraries make these as they load. Only a ``DTensor`` would read one.
_PLACEMENTS = {
    name: type(name, (), {"__init__": nothing}) for name in ("Partial", "Replicate", "Shard")
}
# Names to add to modules, whether those are ours or from the tables above.
ADDED: dict[str, dict[str, Any]] = {
    "": {
        "_assert": lambda holds, message: _check_with(AssertionError, holds, message),
        "_check": lambda holds, message=None: _check_with(RuntimeError, holds, message),
        "_check_with": _check_with,
        "_check_tensor_all": lambda *given: _check_tensor_all_with(RuntimeError, *given),
        "_check_tensor_all_with": _check_tensor_all_with,
        "vmap": unsupported("torch.vmap"),
    },
    "_C": {
        "_log_api_usage_once": nothing,
        "_get_tracing_state": nothing,
        "_get_accelerator": lambda: rushlight.device(
            "cuda" if rushlight.cuda.is_available() else "cpu"
        ),
        **{x: unsupported(f"torch._C.{x}") for x in ("DispatchKey", "Graph", "Value")},
        "DispatchKeySet": lambda key: frozenset([key]),
        "DisableTorchFunctionSubclass": unsupported("torch._C.DisableTorchFunctionSubclass"),
    },
    "cuda": {
        name: unsupported(f"torch.cuda.{name}")
        for name in ("CUDAGraph", "MemPool", "StreamContext", "graph")
    },
    "_dynamo": {
        "assume_constant_result": unchanged,
        "mark_static": nothing,
        "mark_static_address": nothing,
        "maybe_mark_dynamic": nothing,
    },
    "_dynamo.utils": {"is_compile_supported": lambda device: False},
    "distributed.tensor": _PLACEMENTS,
    "distributed.tensor.placement_types": _PLACEMENTS,
    "export": {name: unsupported(f"torch.export.{name}") for name in ("ExportedProgram", "export")},
    "fx": {"wrap": unchanged},
    "hub": {
        "_get_torch_home": lambda: os.path.dirname(rushlight.hub.get_dir()),
        **{name: unsupported(f"torch.hub.{name}") for name in ("load", "list", "help")},
    },
    "jit": {"_overload_method": unchanged, "_script_if_tracing": unchanged},
    "jit.annotations": {f"BroadcastingList{count}": list for count in (1, 2, 3)},
    "library": {
        "custom_op": custom_op,
        "register_autograd": nothing,
        "register_fake": lambda op, func=None, **options: func or unchanged,
    },
    "nn.modules.module": {"_EXTRA_STATE_KEY_SUFFIX": "_extra_state"},
    "onnx": {"is_in_onnx_export": lambda: False, "register_custom_op_symbolic": nothing},
    "onnx.symbolic_helper": {"parse_args": marking},
    "ops": {"load_library": load_library},
    "overrides": {
        name: lambda *given: False
        for name in (
            "has_torch_function",
            "has_torch_function_unary",
            "has_torch_function_variadic",
        )
    },
    "utils.model_zoo": {"tqdm": _progress_bar},
}


def is_absent(path: str) -> bool:
    return any(f"{path}.".startswith(f"{each}.") for each in ABSENT)


def _children(path: str) -> set[str]:
    known = (*ABSENT, *EMPTY, *MOVED, *ADDED)
    return {
        name for parent, _, name in (x.rpartition(".") for x in known) if parent == path and name
    }


PARENTS = {each.rpartition(".")[0] for each in (*ABSENT, *EMPTY, *MOVED)} | set(ADDED)


def complete(module: ModuleType, path: str) -> None:
    """Add the names for ``torch.PATH``, and have its submodules load when they are first named."""
    vars(module).update(ADDED.get(path, {}))
    if not (children := _children(path)):
        return
    vars(module).setdefault("__path__", [])
    earlier: Callable[[str], Any] | None = vars(module).get("__getattr__")

    def lookup(name: str) -> Any:
        if name in children and sys.modules.get("torch") is rushlight:
            return importlib.import_module(".".join(filter(None, ("torch", path, name))))
        if earlier is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return earlier(name)

    vars(module)["__getattr__"] = lookup
