"""Run a line of Python on rushlight and on PyTorch, and compare all that can be seen of it."""

import ast
import math
import operator
import warnings

import numpy as np
import torch
from oracle import assert_values, both_refuse

import rushlight as rl

REAL_DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
]
DTYPES = [*REAL_DTYPES, "complex64", "complex128"]
_TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "complex64": 2e-6}

# What a line can name. Each is made afresh for every line that uses it.
_INPUTS = {
    "matrix": lambda lib: lib.tensor([[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]),
    "ints": lambda lib: lib.tensor([[0, 1, 2], [3, 4, 5]]),
    "vector": lambda lib: lib.tensor([0.0, 1.0, 2.0, 3.0]),
    "scalar": lambda lib: lib.tensor(2.0),
    "mask": lambda lib: lib.tensor([True, False, True]),
    "leaf": lambda lib: lib.tensor([1.0, 2.0, 3.0], requires_grad=True),
    "complexes": lambda lib: lib.tensor([1 + 2j, 3 - 1j]),
    "empty": lambda lib: lib.zeros(0, 3),
    "meta": lambda lib: lib.zeros(2, 3, device="meta"),
    "image": lambda lib: lib.arange(24.0).view(1, 2, 3, 4).to(memory_format=lib.channels_last),
    "tensor": lambda lib: lib.tensor,
    "grad": lambda lib: lib.autograd.grad,
    "F": lambda lib: lib.nn.functional,
}
_COMMON = {"np": np, "math": math, "operator": operator, "inf": math.inf, "nan": math.nan}


def evaluate(lib, source):
    """Run statements in which ``lib`` is the library, and return the final expression."""
    tree = ast.parse(source)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = {name: make(lib) for name, make in _INPUTS.items() if name in used}
    names |= _COMMON | {"lib": lib}
    last = ast.Expression(tree.body.pop().value)
    with warnings.catch_warnings(action="ignore"), lib.enable_grad():
        exec(compile(tree, "<line>", "exec"), names)
        return eval(compile(last, "<line>", "eval"), names)


def check_line(source):
    assert_matches(evaluate(rl, source), evaluate(torch, source))


def check_line_raises(source):
    """PyTorch decides the type. Only what it calls unimplemented may be called so."""
    actual, expected = both_refuse(lambda lib: evaluate(lib, source))
    assert expected not in (NameError, AttributeError, SyntaxError)
    assert (expected is NotImplementedError) == issubclass(actual, NotImplementedError)


def assert_matches(actual, expected):
    """Compare dtypes, devices, layouts, values and ``requires_grad``, through any nesting."""
    if isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair)
    elif not isinstance(expected, torch.Tensor):
        assert repr(actual) == repr(expected)
    else:
        assert _description(actual) == _description(expected)
        if not expected.is_meta:
            assert_close(actual, expected)


def assert_close(actual, expected):
    tolerance = _TOLERANCES.get(str(expected.dtype).removeprefix("torch."), 1e-12)
    assert_values(actual, expected, tolerance)


def _description(x):
    # Strides and offsets that no element is reached through mean nothing.
    strides = [step for size, step in zip(x.shape, x.stride()) if size > 1]
    layout = (strides, x.storage_offset()) if x.numel() else None
    return str(x.dtype), str(x.device), tuple(x.shape), layout, x.requires_grad
