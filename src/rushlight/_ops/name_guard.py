"""Apply an op's name rule around a call on named tensors. An op with no rule refuses them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import names as basics
from rushlight._core.names import RENAME, Clash, Names
from rushlight._names import rules, shape_rules
from rushlight._names.use import Use, has_own_dims, names_of, tensors_in
from rushlight._tensor import naming
from rushlight._tensor.naming import state
from rushlight._tensor.tensor import Tensor

Found = Names | list[Names] | None
RESIZED = Clash(
    "a tensor with names cannot change its sizes", "Drop them with rename_(None) first."
)


def explained(op: str, clash: Clash, tensors: Sequence[Tensor]) -> RuntimeError:
    return clash.explained(op, [(names_of(each), each.shape) for each in tensors])


def _guard(op: Any, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if state.ignored:
        return proceed(*args, **kwargs)
    tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
    for each in tensors:
        if each._names:
            break
    else:
        return proceed(*args, **kwargs)
    if op.name_rule is rules.by_parts:
        return proceed(*args, **kwargs)
    positions = list(args)
    try:
        use = Use(op, positions, kwargs)
        found = _predicted(use, proceed)
        written = _written(use)
        for target, names in zip(written, _for_each(found, written)):
            _check_write(target, names)
    except Clash as clash:
        raise explained(op.name, clash, tensors) from None
    try:
        state.ignored = True
        result = proceed(*positions, **kwargs)
    finally:
        state.ignored = False
    return _named(result, found, tensors, written)


naming.Lease.guard = _guard


def _predicted(use: Use, proceed: Callable[..., Any]) -> Found:
    if use.op.name_rule is None:
        raise Clash("this op has no rule for names", "Drop them first, with rename(None).")
    try:
        found = use.op.name_rule(use)
    except Clash:
        raise
    except Exception:
        # Rules trust their arguments. If those are bad, the op itself says why.
        with naming.ignored():
            proceed(*use.args, **use.kwargs)
        raise
    for names in found if isinstance(found, list) else [found or ()]:
        basics.distinct(names)
    return found


def _written(use: Use) -> list[Tensor]:
    if (out := use.kwargs.get("out")) is not None:
        return tensors_in([out])
    if not (use.op.name.endswith("_") or use["inplace"]):
        return []
    first = use.args[0] if use.args else use["self"]
    return tensors_in([first]) if isinstance(first, (list, tuple)) else use.tensors[:1]


def _for_each(found: Found, tensors: Sequence[Tensor]) -> Sequence[Names | None]:
    return found if isinstance(found, list) else [found] * len(tensors)


def _check_write(target: Tensor, names: Names | None) -> None:
    if target._names and names is not None:
        names = basics.padded(names, len(target._names))
        if names != target._names:
            different = {*names, *target._names} - {
                a for a, b in zip(names, target._names) if a == b
            }
            culprits = ", ".join(sorted(repr(name) for name in different if name))
            raise Clash(
                f"the result is named {names}, and so cannot be written to a tensor named "
                f"{target._names}: they differ in {culprits}",
                f"{RENAME} To reorder dims, use align_as.",
            )


def _named(result: Any, found: Found, given: list[Tensor], written: list[Tensor]) -> Any:
    def name(tensor: Tensor, names: Names | None) -> Tensor:
        is_written = any(tensor is each for each in written)
        if names is None and is_written:
            names = tensor._names or ()
        rank = tensor._layout.rank
        if len(names or ()) > 1 and tensor._layout.shape == (0,):
            names = ()  # It stands in for a result that was not computed.
        names = basics.padded(names or (), rank) if rank else ()
        assert len(names) == rank, f"a rule gave the names {names} to {rank} dims"
        if not is_written and any(tensor is each for each in given):
            return naming.with_names(tensor, names)
        return naming.set_names(tensor, names)

    if isinstance(result, Tensor):
        return name(result, found[0] if isinstance(found, list) else found)
    remaining = iter(found) if isinstance(found, list) else None

    def walk(value: Any) -> Any:
        if isinstance(value, Tensor):
            return name(value, next(remaining) if remaining else found)  # type: ignore[arg-type]
        if not isinstance(value, (tuple, list)) or not tensors_in([value]):
            return value
        return getattr(value, "_make", type(value))(map(walk, value))

    return walk(result)


def _same(old: Names, new: Names) -> Names:
    if any(old) and old != new:
        raise Clash(f"the data is named {old}, and names={new} differs", RENAME)
    return new


# The ops that take ``names=``, by their rule; and what it does to the names they would give.
_GIVEN: dict[Any, Callable[[Names, Names], Names]] = {
    rules.new: lambda old, new: new,
    rules.like: lambda old, new: new,
    rules.copied: _same,
    rules.drawn: basics.refined,
    shape_rules.reshape: basics.refined,
}


def call_with_names(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """Call an op that was given ``names=``."""
    if op.name_rule not in _GIVEN:
        raise TypeError(f"{op.name}() got an unexpected keyword argument 'names'")
    wanted = kwargs.pop("names")
    result = op.function(*args, **kwargs)
    if wanted is None:
        return result
    given = tensors_in(args)
    try:
        names = _GIVEN[op.name_rule](names_of(result), basics.checked(wanted, result.ndim))
    except Clash as clash:
        raise explained(op.name, clash, [*given, result]) from None
    is_given = any(result is each for each in given)
    return (naming.with_names if is_given else naming.set_names)(result, names)


def explain_failure(op: Any, error: Exception, args: Any, kwargs: dict[str, Any]) -> None:
    """Raise a better error if names were the cause. With no named operand, no rule has run."""
    tensors = tensors_in((*args, *kwargs.values()))
    if isinstance(error, Clash):
        raise explained(op.name, error, tensors) from None
    try:
        use = Use(op, list(args), dict(kwargs))
        if has_own_dims(op.name_rule):
            op.name_rule(use)
    except Clash as clash:
        if tensors:
            raise explained(op.name, clash, tensors) from None
    except Exception:
        return  # Rules trust their arguments, and the op has said what is wrong with these.
