"""Make the function, in-place, ``out=`` and operator forms of an op from its entry."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rushlight._core import counters, dtypes, errors, interception
from rushlight._core.names import Clash
from rushlight._names.use import Rule
from rushlight._ops import name_guard
from rushlight._tensor import host, tape, writes
from rushlight._tensor.derivatives import Derivative, Freezes, OpBackward
from rushlight._tensor.formulas import Recorder
from rushlight._tensor.tensor import Tensor

Function = Callable[..., Any]

_INTERCEPTORS = interception.ops.active
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
# PyTorch reads one element given for these before it writes, as in ``x[mask] = x[0]``.
_READ_AS_NUMBERS = ("value", "values", "alpha", "beta")
_OPERAND_TYPES = (Tensor, int, float, complex, np.generic)


@dataclass(eq=False, slots=True)
class Op:
    name: str
    body: Function
    parameters: Sequence[str]
    defaults: dict[str, Any]
    derivatives: list[Derivative] | None  # None: a composite, differentiated through its parts.
    early_keyword: str = ""  # A keyword that may also be given as an extra second argument.
    rest_name: str = ""  # Of the starred parameter.
    freezes: Freezes | None = None
    name_rule: Rule | None = None
    autocast: str = ""
    gpu_autocast: str = ""
    elementwise: bool = False
    trap: str = ""
    is_in_place: bool = False  # Whether it is the ``NAME_`` form of another op.
    is_public: bool = False
    calls: int = 0
    fallbacks: int = 0  # How many of those calls fell back,
    last_fallback: int = 0  # and which of them did so last.
    function: Function = field(init=False)
    direct: Function = field(init=False)  # The body, or a cheaper form of it without keywords.
    recorder: Recorder | None = None  # For operands that it has seen, it is all that the op does.
    backward_name: str = field(init=False)

    @property
    def label(self) -> str:
        """The name in counters and profiles, such as ``linalg_svd``."""
        return self.name.removeprefix("nn.functional.").replace(".", "_")


def function_form(entry: Op) -> Function:
    body = entry.body
    by_name = _tensor_parameters(body)
    by_place = [(at, by_name[name]) for at, name in enumerate(entry.parameters) if name in by_name]
    is_composite = entry.derivatives is None
    direct = entry.direct = getattr(body, "positional_form", body)
    most, mode = len(entry.parameters) if entry.early_keyword else sys.maxsize, tape.mode
    plain_keywords = set(entry.defaults).union(entry.parameters) - {
        "names",
        *by_name,
        *_NUMPY_SPELLINGS,
    }

    def proceed(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None:
            return _out_form(entry, out, args, kwargs)
        given = (*args, *kwargs.values()) if kwargs else args
        if not is_composite and tape.mode.enabled and _needs_history(given):
            return _run_recorded(entry, args, kwargs)
        return body(*args, **kwargs) if kwargs else direct(*args)

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) > most:
            args, kwargs = (args[0], *args[2:]), dict(**kwargs, **{entry.early_keyword: args[1]})
        for at, accepted in by_place:
            if at < len(args) and not isinstance(args[at], accepted):
                raise _not_a_tensor(entry, entry.parameters[at], args[at])
        if kwargs and not plain_keywords.issuperset(kwargs):
            _check_keywords(entry, by_name, kwargs)
            if "names" in kwargs and "names" not in entry.parameters:
                return name_guard.call_with_names(entry, args, kwargs)
        try:
            entry.calls += 1
            if _INTERCEPTORS:
                for intercept in _INTERCEPTORS:
                    return intercept(entry, proceed, *args, **kwargs)
            if kwargs:
                return (
                    body(*args, **kwargs)
                    if is_composite and "out" not in kwargs
                    else proceed(*args, **kwargs)
                )
            # This is ``proceed`` for the usual call, spelled out because every op pays for it.
            if not is_composite and mode.enabled and _needs_history(args):
                return _run_recorded(entry, args, kwargs)
            return direct(*args)
        except (TypeError, ValueError, Clash) as error:
            name_guard.explain_failure(entry, error, args, kwargs)
            raise

    counters.op_code.add(function.__code__)
    return function


def _needs_history(args: Sequence[Any]) -> bool:
    for arg in args:
        if isinstance(arg, Tensor):
            if arg._tracked or (arg._base is not None and arg._base._tracked):
                return True
        elif type(arg) is list and _needs_history(arg):
            return True
    return False


def _check_keywords(entry: Op, tensor_types: dict[str, Any], kwargs: dict[str, Any]) -> None:
    for name, value in list(kwargs.items()):
        if name in tensor_types and not isinstance(value, tensor_types[name]):
            raise _not_a_tensor(entry, name, value)
        if name in _NUMPY_SPELLINGS and name not in entry.defaults:
            kwargs[_NUMPY_SPELLINGS[name]] = kwargs.pop(name)


def _tensor_parameters(body: Function) -> dict[str, Any]:
    """Return the types that each tensor parameter accepts. A private op trusts its callers."""
    if body.__name__.startswith("_"):
        return {}
    known = {"Tensor": Tensor, "Tensor | None": (Tensor, type(None))}
    return {name: known[text] for name, text in body.__annotations__.items() if text in known}


def _not_a_tensor(entry: Op, parameter: str, value: object) -> TypeError:
    return TypeError(f"{entry.name}: {parameter} must be a Tensor, not {type(value).__name__}")


def _run_recorded(entry: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        tape.mode.enabled = False
        result = entry.body(*args, **kwargs) if kwargs else entry.direct(*args)
    finally:
        tape.mode.enabled = True
    bound = entry.defaults | kwargs
    bound.update(zip(entry.parameters, args))
    first = bound[entry.parameters[0]]
    for each in result if isinstance(result, tuple) else (result,):
        if each._base is None:
            continue
        # The body has just marked this view as made without grad.
        if isinstance(first, Tensor) and each._storage is first._storage:
            each._restriction = first._restriction if each is result else tape.ONE_OF_SEVERAL
        else:
            tape.standalone(each)  # Its base was the body's own temporary.
    if entry.derivatives and (isinstance(result, tuple) or tape.differentiable(result._layout)):
        node = OpBackward(entry.backward_name, entry.derivatives, bound)
        if entry.freezes:
            node.freeze(entry.freezes, bound)
        node.adopt(result)
    return result


def in_place_form(entry: Op) -> Function:
    function, name = entry.function, entry.name + "_"
    own = replace(entry, name=name, autocast="", gpu_autocast="", is_in_place=True)

    def proceed(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        others = (*args, *kwargs.values()) if kwargs else args
        for other in others:
            if isinstance(other, Tensor) and other._storage is self._storage:
                _check_overlaps(self, dict(zip(entry.parameters[1:], args), **kwargs))
        if not (tape.mode.enabled and _needs_history((self, *others))):
            writes.store(self, _fitting(name, function(self, *args, **kwargs), self))
            return self
        writes.check_writable(self)
        # The derivative may need the old contents. A clone that nothing saves costs nothing.
        result = _fitting(name, function(self.clone(), *args, **kwargs), self)
        writes.assign(self, result, is_result=True)
        if isinstance(result._grad_fn, OpBackward):
            result._grad_fn.follow(result, self)
        return self

    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if _INTERCEPTORS:
            return interception.ops.call(own, proceed, self, *args, **kwargs)
        return proceed(self, *args, **kwargs)

    in_place.__name__ = in_place.__qualname__ = name
    in_place.__doc__ = f"Apply ``{entry.name}`` in place, and return this tensor."
    return in_place


def _check_overlaps(target: Tensor, arguments: dict[str, Any]) -> None:
    for name, other in arguments.items():
        if not (name in _READ_AS_NUMBERS and isinstance(other, Tensor) and other.numel() == 1):
            writes.check_no_overlap(target, other)


def _fitting(name: str, result: Tensor, target: Tensor) -> Tensor:
    ours, theirs = result._layout, target._layout
    if ours.shape != theirs.shape:
        raise RuntimeError(
            f"{name}: a result of sizes {list(ours.shape)} does not fit in {list(theirs.shape)}"
        )
    if ours.dtype is not theirs.dtype:
        _check_cast(name, result, target)
    return result


def _check_cast(name: str, result: Tensor, target: Tensor) -> None:
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"{name}: result type {result.dtype} can't be cast to the output type {target.dtype}"
        )


def _out_form(entry: Op, out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    targets = tuple(out) if isinstance(out, (tuple, list)) else (out,)
    if not all(isinstance(each, Tensor) for each in targets):
        raise TypeError(f"{entry.name}: out must be a Tensor or a tuple of them")
    is_factory = "options" in entry.body.__annotations__  # These take dtype among their options.
    if ("dtype" in entry.defaults or is_factory) and kwargs.get("dtype") is None:
        kwargs["dtype"] = targets[0].dtype
    entry.calls -= 1  # The next line counts this call again.
    result = entry.function(*args, **kwargs)
    results = result if isinstance(result, tuple) else (result,)
    if len(results) != len(targets):
        raise TypeError(f"{entry.name}: out must hold {len(results)} tensors")
    if tape.mode.enabled and _needs_history((*results, *targets)):
        raise RuntimeError(f"{entry.name}: out= cannot be differentiated, but a gradient is needed")
    for target, each in zip(targets, results):
        for arg in args:
            writes.check_no_overlap(target, arg)
        _check_cast(entry.name, each, target)
        if target.device is not each.device:
            raise RuntimeError(f"{entry.name}: out is on {target.device}, not on {each.device}")
        if target._names and target.shape != each.shape:
            raise name_guard.explained(entry.name, name_guard.RESIZED, [target, each])
    for target, each in zip(targets, results):
        if target.shape != each.shape:
            _resize_out(entry.name, target, each)
        writes.store(target, each)
    if not isinstance(result, tuple):
        return out
    return getattr(result, "_make", type(result))(targets)


def _resize_out(name: str, target: Tensor, result: Tensor) -> None:
    if target.numel():
        errors.warn(f"{name}: out was resized to fit the result")
    target.resize_(result.shape)
    if result._layout.dense:
        target._layout = target._layout.restride(result._layout.shape, result._layout.strides)


def add_operators(operator: str, entry: Op, in_place: Function | None) -> None:
    function = entry.function
    if operator in ("neg", "pos", "abs"):
        setattr(Tensor, f"__{operator}__", function)
        return
    setattr(Tensor, f"__{operator}__", _with_shortcut(entry, binary_operator(function), False))
    if operator not in ("eq", "ne", "lt", "le", "gt", "ge"):
        reflected = binary_operator(lambda x, y: function(y, x))
        setattr(Tensor, f"__r{operator}__", _with_shortcut(entry, reflected, True))
        if in_place:
            setattr(Tensor, f"__i{operator}__", binary_operator(in_place))


def _with_shortcut(entry: Op, general: Function, reflected: bool) -> Function:
    """Most ops on tiny tensors are operators, so without history these skip the checks."""
    if entry.recorder is None:
        return general
    repeat, mode = entry.recorder.repeat, tape.mode

    def operator(self: Tensor, other: Any) -> Any:
        is_tracked = self._tracked or (self._base is not None and self._base._tracked)
        if isinstance(other, Tensor):
            is_tracked = (
                is_tracked or other._tracked or (other._base is not None and other._base._tracked)
            )
        elif type(other) is not float:
            return general(self, other)
        if (
            _INTERCEPTORS
            or (is_tracked and mode.enabled)
            or (result := repeat(self, other, reflected)) is None
        ):
            return general(self, other)
        entry.calls += 1
        return result

    return operator


def binary_operator(function: Function) -> Function:
    """Wrap ``function`` so that Python can try the other operand when ours do not apply."""

    def operator(self: Tensor, other: Any) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return function(self, other)
        if isinstance(other, np.ndarray):
            # PyTorch leaves such a pair to NumPy, whose promotion is more generous.
            ours = dtypes.widened(self.dtype) if self.dtype is dtypes.bfloat16 else self.dtype
            return function(self, host.adopt(np.array(other, np.result_type(ours._numpy, other))))
        return NotImplemented

    return operator
