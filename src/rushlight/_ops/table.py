"""The op table. One declaration gives an op's function, method, in-place and ``out=`` forms."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from rushlight._names import rules
from rushlight._names.use import Rule
from rushlight._ops.forms import Function, Op, add_operators, function_form, in_place_form
from rushlight._tensor.derivatives import Declared, Derivative, Freezes
from rushlight._tensor.formulas import Recorder
from rushlight._tensor.tensor import Tensor

F = TypeVar("F", bound=Function)

# Where an op is offered: as Tensor.NAME (so True means that), rushlight.NAME, nn.functional.NAME.
METHOD, FUNCTION, FUNCTIONAL = 1, 2, 4
# What autocast does with an op's inputs: converts them to its half type, or to float32, or to the
# widest among them; or leaves that to the ops that it is made of. By default, nothing.
LOWER, FLOAT32, WIDEST, BY_PARTS = "lower", "float32", "widest", "by parts"
# What the trap does in place of watching an op's results: checks only that what it stores fits the
# target's dtype; or nothing; or, with BY_PARTS, watches the ops that it calls.
OVERWRITES, UNWATCHED = "overwrites", "unwatched"

_HAS_REST = 4  # The flag of code that takes ``*args``.

OPS: dict[str, Op] = {}
functions: dict[str, Function] = {}
# What each public module other than the top level offers, such as "linalg".
namespaces: defaultdict[str, dict[str, Function]] = defaultdict(dict)
functionals = namespaces["nn.functional"]


def op(
    *,
    grads: Declared | None = None,
    freezes: Freezes | None = None,
    forms: int = FUNCTION | METHOD,
    namespace: str = "",
    inplace: int = 0,
    aliases: Sequence[str] = (),
    operator: str = "",
    elementwise: bool = False,
    names: Rule | None = None,
    history: str = "",
    early_keyword: str = "",
    autocast: str = "",
    gpu_autocast: str = "",
    trap: str = "",
    recorder: Recorder | None = None,
) -> Callable[[F], F]:
    """Declare an op.

    With ``grads`` (see ``derivatives``) the body runs outside autograd, and must return a new
    tensor; ``{}`` means that the result has no gradient. Without, the op is a composite.
    ``freezes`` picks the saved arguments that may be written to before the backward pass.
    ``names`` is the rule for dim names; an op without one refuses named tensors.
    ``elementwise`` promises that an element of the result depends on no other position of the
    inputs. Then the trap judges it by its own inputs alone, and by default names are unified.
    ``gpu_autocast`` replaces ``autocast`` on a GPU, whose default half type overflows easily.
    With ``namespace="linalg"`` the op is called ``linalg.NAME``, and is offered there alone.
    ``inplace`` adds ``NAME_`` in the forms that it gives; True is the method.
    ``operator="add"`` adds ``__add__``, ``__radd__`` and ``__iadd__``. If the body only passes its
    operands to a ``recorder``, operators take those that it has seen straight there.
    ``early_keyword="alpha"`` lets ``add(x, 2, y)`` mean ``add(x, y, alpha=2)``, as old scripts do.
    A leading underscore keeps an op private; a trailing double one, as in ``sum__``, is dropped.
    ``history="Pow"`` shows the op's ``grad_fn`` as ``PowBackward0``. A public op's parameters
    that are annotated ``Tensor`` or ``Tensor | None`` are checked.
    """

    def declare(body: F) -> F:
        name_rule = names or (rules.unify if elementwise else None)
        entry = _entry(body, grads, name_rule, early_keyword)
        entry.autocast, entry.gpu_autocast = autocast, gpu_autocast
        entry.elementwise, entry.trap, entry.recorder = elementwise, trap, recorder
        entry.freezes = freezes
        entry.backward_name = (history or entry.name.title().replace("_", "")) + "Backward0"
        if namespace:
            for name in (entry.name, *aliases):
                namespaces[namespace][name] = entry.function
            entry.name = f"{namespace}.{entry.name}"
            _register(entry)
        elif not body.__name__.startswith("_"):
            _register(entry)
            in_place = in_place_form(entry) if inplace else None
            for name in (entry.name, *aliases):
                _publish(name, entry.function, forms)
                if in_place:
                    _publish(name + "_", in_place, inplace)
            if operator:
                add_operators(operator, entry, in_place)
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


def _entry(
    body: Function, grads: Declared | None, name_rule: Rule | None, early_keyword: str
) -> Op:
    declared = getattr(body, "__wrapped__", body)
    code = declared.__code__
    positional = code.co_varnames[: code.co_argcount]
    derivatives = None if grads is None else [Derivative(*pair) for pair in grads.items()]
    name = body.__name__.removesuffix("__").lstrip("_")
    entry = Op(name, body, positional, defaults_of(declared), derivatives)
    entry.name_rule, entry.early_keyword = name_rule, early_keyword
    if code.co_flags & _HAS_REST:
        entry.rest_name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    entry.function = functools.wraps(body)(function_form(entry))
    entry.function.op = entry  # type: ignore[attr-defined]
    entry.function.__name__ = entry.function.__qualname__ = name
    return entry


def _register(entry: Op) -> None:
    assert entry.name not in OPS, f"{entry.name} is declared twice"
    OPS[entry.name] = entry
    entry.is_public = True


def _publish(name: str, function: Function, forms: int) -> None:
    if forms & FUNCTION:
        functions[name] = function
    if forms & FUNCTIONAL:
        functionals[name] = function
    if forms & METHOD:
        setattr(Tensor, name, function)
