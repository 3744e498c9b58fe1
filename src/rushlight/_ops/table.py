"""The op table. One declaration gives an op's function, method, in-place and ``out=`` forms."""

from __future__ import annotations

import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from rushlight._core import dtypes
from rushlight._tensor import host, tape, writes
from rushlight._tensor.derivatives import Declared, Derivative, OpBackward
from rushlight._tensor.tensor import Tensor

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# Where an op is offered: as Tensor.NAME (so True means that), rushlight.NAME, nn.functional.NAME.
METHOD, FUNCTION, FUNCTIONAL = 1, 2, 4
# What autocast does with an op's inputs: converts them to its half type, or to float32, or to the
# widest among them; or leaves that to the ops that it is made of. By default, nothing.
LOWER, FLOAT32, WIDEST, BY_PARTS = "lower", "float32", "widest", "by parts"
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_OPERAND_TYPES = (Tensor, int, float, complex, np.generic)


@dataclass(eq=False)
class Op:
    name: str
    body: Function
    parameters: Sequence[str]
    defaults: dict[str, Any]
    derivatives: list[Derivative] | None  # None: a composite, differentiated through its parts.
    early_keyword: str = ""  # A keyword that may also be given as an extra second argument.
    name_rule: Function | None = None  # How dim names pass through. No op has one yet.
    autocast: str = ""
    in_place: bool = False  # Whether this describes the ``NAME_`` form of another entry.
    function: Function = field(init=False)
    direct: Function = field(init=False)  # The body, or a cheaper form of it without keywords.
    backward_name: str = field(init=False)


OPS: dict[str, Op] = {}
functions: dict[str, Function] = {}
# What each public module other than the top level offers, such as "linalg".
namespaces: defaultdict[str, dict[str, Function]] = defaultdict(dict)
functionals = namespaces["nn.functional"]
# Each of these is called in place of every op, as (op, proceed, *args, **kwargs). Features that
# most programs never use attach here, so that together they cost those programs one test.
_interceptors: list[Function] = []
_users: list[Function] = []


def add_interceptor(interceptor: Function) -> None:
    """It stays until it has been removed as often as it was added."""
    _users.append(interceptor)
    _interceptors[:] = dict.fromkeys(_users)


def remove_interceptor(interceptor: Function) -> None:
    _users.remove(interceptor)
    _interceptors[:] = dict.fromkeys(_users)


def _intercepted(entry: Op, proceed: Function) -> Function:
    for each in tuple(_interceptors):
        proceed = functools.partial(each, entry, proceed)
    return proceed


def op(
    *,
    grads: Declared | None = None,
    forms: int = FUNCTION | METHOD,
    namespace: str = "",
    inplace: int = 0,
    aliases: Sequence[str] = (),
    operator: str = "",
    name_rule: Function | None = None,
    history: str = "",
    early_keyword: str = "",
    autocast: str = "",
) -> Callable[[F], F]:
    """Declare an op.

    With ``grads`` (see ``derivatives``) the body runs outside autograd, and must return a new
    tensor; ``{}`` means that the result has no gradient. Without, the op is a composite.
    With ``namespace="linalg"`` the op is called ``linalg.NAME``, and is offered there alone.
    ``inplace`` adds ``NAME_`` in the forms that it gives; True is the method.
    ``operator="add"`` adds ``__add__``, ``__radd__`` and ``__iadd__``.
    ``early_keyword="alpha"`` lets ``add(x, 2, y)`` mean ``add(x, y, alpha=2)``, as old scripts do.
    A leading underscore keeps an op private; a trailing double one, as in ``sum__``, is dropped.
    ``history="Pow"`` shows the op's ``grad_fn`` as ``PowBackward0``. A public op's parameters
    that are annotated ``Tensor`` or ``Tensor | None`` are checked.
    """

    def declare(body: F) -> F:
        entry = _entry(body, grads, name_rule)
        entry.early_keyword, entry.autocast = early_keyword, autocast
        entry.backward_name = (history or entry.name.title().replace("_", "")) + "Backward0"
        if namespace:
            for name in (entry.name, *aliases):
                namespaces[namespace][name] = entry.function
            entry.name = f"{namespace}.{entry.name}"
            _register(entry)
        elif not body.__name__.startswith("_"):
            _register(entry)
            in_place = _in_place_form(entry) if inplace else None
            for name in (entry.name, *aliases):
                _publish(name, entry.function, forms)
                if in_place:
                    _publish(name + "_", in_place, inplace)
            if operator:
                _add_operators(operator, entry.function, in_place)
        return cast(F, entry.function)

    return declare


def method(function: F) -> F:
    """Make a function a method of ``Tensor``, for what is not an op."""
    setattr(Tensor, function.__name__, function)
    return function


def attribute(getter: F) -> F:
    """Make a function a read-only property of ``Tensor``."""
    setattr(Tensor, getter.__name__, property(getter))
    return getter


def defaults_of(function: Function) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1]))
    return defaults | (function.__kwdefaults__ or {})


def _entry(body: Function, grads: Declared | None, name_rule: Function | None) -> Op:
    declared = getattr(body, "__wrapped__", body)
    code = declared.__code__
    positional = code.co_varnames[: code.co_argcount]
    derivatives = None if grads is None else [Derivative(*pair) for pair in grads.items()]
    name = body.__name__.removesuffix("__").lstrip("_")
    entry = Op(name, body, positional, defaults_of(declared), derivatives)
    entry.name_rule = name_rule
    entry.function = functools.wraps(body)(_function_form(entry))
    entry.function.op = entry  # type: ignore[attr-defined]
    entry.function.__name__ = entry.function.__qualname__ = name
    return entry


def _register(entry: Op) -> None:
    assert entry.name not in OPS, f"{entry.name} is declared twice"
    OPS[entry.name] = entry


def _publish(name: str, function: Function, forms: int) -> None:
    if forms & FUNCTION:
        functions[name] = function
    if forms & FUNCTIONAL:
        functionals[name] = function
    if forms & METHOD:
        setattr(Tensor, name, function)


def _function_form(entry: Op) -> Function:
    body = entry.body
    by_name = _tensor_parameters(body)
    by_place = [(at, by_name[name]) for at, name in enumerate(entry.parameters) if name in by_name]
    is_composite = entry.derivatives is None
    direct = entry.direct = getattr(body, "positional_form", body)

    def proceed(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None:
            return _out_form(entry, out, args, kwargs)
        if not is_composite and tape.mode.enabled and _needs_history((*args, *kwargs.values())):
            return _run_recorded(entry, args, kwargs)
        return body(*args, **kwargs) if kwargs else direct(*args)

    def function(*args: Any, **kwargs: Any) -> Any:
        if entry.early_keyword and len(args) > len(entry.parameters):
            args, kwargs = (args[0], *args[2:]), dict(**kwargs, **{entry.early_keyword: args[1]})
        for at, accepted in by_place:
            if at < len(args) and not isinstance(args[at], accepted):
                raise _not_a_tensor(entry, entry.parameters[at], args[at])
        if kwargs:
            _check_keywords(entry, by_name, kwargs)
        if _interceptors:
            return _intercepted(entry, proceed)(*args, **kwargs)
        if kwargs:
            return proceed(*args, **kwargs)
        # What follows is ``proceed`` for the usual call, spelled out because every op pays for it.
        if not is_composite and tape.mode.enabled and _needs_history(args):
            return _run_recorded(entry, args, kwargs)
        return direct(*args)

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
    result = tape.without_grad(entry.body if kwargs else entry.direct, *args, **kwargs)
    bound = entry.defaults | dict(zip(entry.parameters, args)) | kwargs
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
        OpBackward(entry.backward_name, entry.derivatives, bound).adopt(result)
    return result


def _in_place_form(entry: Op) -> Function:
    function, name = entry.function, entry.name + "_"
    own = replace(entry, name=name, autocast="", in_place=True)

    def proceed(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        others = (*args, *kwargs.values()) if kwargs else args
        for other in others:
            writes.check_no_overlap(self, other)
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
        return (_intercepted(own, proceed) if _interceptors else proceed)(self, *args, **kwargs)

    in_place.__name__ = in_place.__qualname__ = name
    in_place.__doc__ = f"Apply ``{entry.name}`` in place, and return this tensor."
    return in_place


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
        if target.shape != each.shape:
            _resize_out(entry.name, target, each)
        writes.store(target, each)
    if not isinstance(result, tuple):
        return out
    return getattr(result, "_make", type(result))(targets)


def _resize_out(name: str, target: Tensor, result: Tensor) -> None:
    if target.numel():
        warnings.warn(f"{name}: out was resized to fit the result", stacklevel=4)
    target.resize_(result.shape)
    if result._layout.dense:
        target._layout = target._layout.restride(result._layout.shape, result._layout.strides)


def _add_operators(operator: str, function: Function, in_place: Function | None) -> None:
    if operator in ("neg", "pos", "abs"):
        setattr(Tensor, f"__{operator}__", function)
        return
    setattr(Tensor, f"__{operator}__", binary_operator(function))
    if operator not in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Tensor, f"__r{operator}__", binary_operator(lambda x, y: function(y, x)))
        if in_place:
            setattr(Tensor, f"__i{operator}__", binary_operator(in_place))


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
