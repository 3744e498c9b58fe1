"""Run a program on either library, compare what it did, and print it as a script.

A program is a list of lines of Python, which know the library as ``torch``.
"""

import re
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import rushlight as rl

PRELUDE = """\
import numpy as np
def whole(seed, shape, dtype, low=-4, high=4):
    return torch.tensor(np.random.default_rng(seed).integers(low, high + 1, shape).astype(dtype))
def distinct(seed, size, count):
    return torch.tensor(np.random.default_rng(seed).permutation(size)[:count])
"""
_PRELUDE = compile(PRELUDE, "prelude", "exec")


class Line(NamedTuple):
    code: str
    tolerance: float = 0.0  # How far apart the values that this line reads may be.


class Reading(NamedTuple):
    kind: str  # All that must match exactly: dtype and shape, or an exception's type.
    values: np.ndarray = np.zeros(())
    message: str = ""


class Difference(NamedTuple):
    index: int
    text: str


def namespace(library):
    """Return the names that a program starts with."""
    names = {"torch": library, "read": _read}
    names["barrier"] = rl.lazy.mark_step if library is rl else lambda: None
    exec(_PRELUDE, names)
    return names


def _read(tensor, export=False):
    if tensor is None:
        return Reading("None")
    values = tensor.detach().cpu().numpy().copy() if export else np.array(tensor.tolist())
    dtype = str(tensor.dtype).rpartition(".")[2]
    return Reading(f"{dtype}{tuple(tensor.shape)} requires_grad={tensor.requires_grad}", values)


def execute(code, names):
    """Run one line and return what can be seen of it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if code.startswith("read("):
                return eval(code, names)
            exec(code, names)
    except Exception as error:
        built_in = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
        return Reading(built_in.__name__, message=str(error))
    return Reading("no error")


def run(program, library):
    names = namespace(library)
    return [execute(line.code, names) for line in program]


def run_closely(program):
    """Run on PyTorch in double precision, and with a variance in two passes.

    Its long sums of equal terms, and its variance in one pass, drift beyond our bounds.
    """

    def variance(x, dim=(), keepdim=False):
        deviations = x - x.mean(dim, keepdim=True)
        squares = (deviations * deviations).sum(dim, keepdim=keepdim)
        return squares / (x.numel() // squares.numel() - 1)

    def chosen(x, *args, usual=torch.Tensor.var, **kwargs):
        result = usual(x, *args, **kwargs)
        return variance(x, *args, **kwargs) if x.numel() > 1000 * result.numel() > 0 else result

    widened = [Line(re.sub(r"float32|float(?=\(\))", _wider, line.code)) for line in program]
    try:
        torch.set_default_dtype(torch.float64)
        with mock.patch.object(torch.Tensor, "var", chosen):
            return run(widened, torch)
    finally:
        torch.set_default_dtype(torch.float32)


def _wider(match):
    return "float64" if match[0] == "float32" else "double"


def first_difference(program, expected, mode):
    """Return where rushlight in ``mode`` first departs from ``expected``, or None.

    A result that may round passes if it is as near to the more accurate one of ``run_closely``,
    or if each element is at least as near to that as PyTorch's own.
    """
    with rl.lazy.mode(mode):
        actual = run(program, rl)
    for index, (line, got, want) in enumerate(zip(program, actual, expected)):
        text = _difference(got, want, line.tolerance)
        if text and line.tolerance and got.kind == want.kind:
            closer = run_closely(program)[index]
            if closer.values.shape == want.values.shape:
                ours, theirs = (np.abs(each.values - closer.values) for each in (got, want))
                text = _difference(got, closer._replace(kind=want.kind), line.tolerance) and text
                text = None if (ours <= theirs).all() else text
        if text:
            return Difference(index, text)
    return None


def _difference(got, want, tolerance):
    if got.kind != want.kind:
        return f"got {got.kind} {got.message!r}; PyTorch gives {want.kind} {want.message!r}"
    ours, theirs = got.values.ravel(), want.values.ravel()
    wrong = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    if tolerance:
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.abs(ours.astype(float) - theirs) <= tolerance)
    if not wrong.any():
        return None
    at = wrong.argmax()
    return (
        f"{wrong.sum()} of {wrong.size} values are off by more than {tolerance:.2g}: "
        f"element {at} is {ours[at]}; PyTorch gives {theirs[at]}"
    )


def report(program, difference, mode):
    """Return a script with only the lines that the difference needs."""
    program = program[: difference.index + 1]
    for index in reversed(range(len(program) - 1)):
        shorter = program[:index] + program[index + 1 :]
        found = first_difference(shorter, run(shorter, torch), mode)
        if found and found.index == len(shorter) - 1 and "NameError" not in found.text:
            program, difference = shorter, found
    return f"# With RUSHLIGHT_MODE={mode}, on the last line: {difference.text}\n{script(program)}"


def script(program):
    """Return the program as a file to run. Lines that should raise are allowed to."""
    lines = [
        "import rushlight as torch",
        PRELUDE + "barrier = torch.lazy.mark_step",
        "def read(x, export=False):",
        "    print(x if x is None else x.detach().numpy() if export else np.array(x.tolist()))",
    ]
    for line, outcome in zip(program, run(program, torch)):
        raises = outcome.kind.endswith("Error")
        lines.append(f"try:\n    {line.code}\nexcept {outcome.kind}: pass" if raises else line.code)
    return "\n".join(lines) + "\n"
