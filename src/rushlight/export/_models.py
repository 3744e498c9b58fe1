"""``to_cpp``: a model's object file, header and weights."""

from __future__ import annotations

import contextlib
import gc
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from rushlight._backends.cpu.host import named_target
from rushlight._core import memo
from rushlight._core.dynamic import Refusal
from rushlight._core.shapes import wrap_dim
from rushlight._cpp import folders
from rushlight._cpp.dims import Dim, allows
from rushlight._cpp.objects import DTYPES, Image
from rushlight._cpp.programs import Input, Program
from rushlight._tensor.storage import Storage
from rushlight._tensor.tensor import Tensor
from rushlight.export import _header
from rushlight.nn.modules.module import Module


def to_cpp(
    model: Callable[..., Any],
    example_inputs: Tensor | Sequence[Tensor],
    directory: str | os.PathLike[str],
    name: str = "model",
    *,
    dynamic_shapes: Any = None,
    cpu: str = "native",
) -> None:
    """Write ``NAME.hpp``, ``NAME.o``, ``NAME.safetensors`` and the C++ library into a folder.

    ``dynamic_shapes`` has an entry for each input, by position or by name: None, or a mapping
    from dims to a ``Dim`` or its name. ``cpu`` is ``"native"``, or ``"x86-64"`` with or without
    ``-v2``, ``-v3`` or ``-v4``. A model that cannot be exported raises, and nothing is written.
    """
    if not _header.can_be_namespace(name):
        raise ValueError(f"to_cpp: {name!r} cannot be the name of a C++ namespace")
    examples = [example_inputs] if isinstance(example_inputs, Tensor) else list(example_inputs)
    inputs, sizes = _inputs(model, examples, dynamic_shapes)
    weights, image = _weights(model), Image(named_target(cpu))
    arrays = {key: each._storage.read(each._layout).copy() for key, each in weights.items()}
    with _kept_as_it_is(model) as check_storages:

        def function(*sources: Tensor) -> list[Tensor]:
            return _call(
                model, sources[: len(inputs)], [*weights.values()], sources, check_storages
            )

        program = Program(function, inputs, image, arrays)
        if program.add_variant(sizes).fields() != program.add_variant(sizes).fields():
            raise NotImplementedError(
                "the model cannot be exported: it computes something else each time it is called"
            )
        program.variants.pop()
        program.cover()
    counts = {len(each.outputs) for each in program.variants if not each.failure}
    if len(counts) > 1:
        raise NotImplementedError("the model cannot be exported: its number of results varies")
    files = folders.library_files(image.target) | {
        f"{name}.o": image.object_code(f"model_{name}", [program]),
        f"{name}.hpp": _header.text(name, len(inputs), counts.pop()).encode(),
        f"{name}.safetensors": safetensors.numpy.save(arrays, {"format": "pt"}),
    }
    folders.write(Path(directory), files)


def _inputs(model: Any, examples: list[Tensor], declared: Any) -> tuple[list[Input], list[int]]:
    """Return the inputs, and each dynamic dim's size in the examples."""
    for each in examples:
        _check_tensor("an example input", each)
    inputs, sizes = [], dict[str, tuple[Dim, int]]()
    for example, entry in zip(examples, _by_position(model, declared, len(examples))):
        shape: list[Any] = list(example.shape)
        for at, dim in entry.items() if isinstance(entry, Mapping) else enumerate(entry or ()):
            if dim is None:
                continue
            at, dim = wrap_dim(at, example.ndim), dim if isinstance(dim, Dim) else Dim(dim)
            size, shape[at] = example.shape[at], dim
            if not allows(dim, size) or sizes.setdefault(dim.name, (dim, size)) != (dim, size):
                raise ValueError(f"to_cpp: size {size} does not fit {dim}, or another use of it")
        inputs.append(Input(example.dtype, shape))
    in_order = dict.fromkeys(x.name for each in inputs for x in each.shape if isinstance(x, Dim))
    return inputs, [sizes[each][1] for each in in_order]


def _by_position(model: Any, declared: Any, count: int) -> Sequence[Any]:
    if isinstance(declared, Mapping):
        names = list(inspect.signature(getattr(model, "forward", model)).parameters)[:count]
        if unknown := declared.keys() - names:
            raise ValueError(f"to_cpp: dynamic_shapes names {unknown}, but the inputs are {names}")
        return [declared.get(each) for each in names] + [None] * (count - len(names))
    if declared is not None and len(declared) != count:
        raise ValueError(f"to_cpp: dynamic_shapes has {len(declared)} entries for {count} inputs")
    return declared or [None] * count


def _check_tensor(what: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"to_cpp: {what} must be a tensor, not {type(value).__name__}")
    if value.dtype not in DTYPES or not value.is_cpu or not value.numel():
        raise NotImplementedError(f"to_cpp: {what} must be real, on the CPU and not empty")


def _weights(model: Any) -> dict[str, Tensor]:
    if not isinstance(model, Module):
        return {}
    named = (*model.named_parameters(), *model.named_buffers())
    weights = {name: each for name, each in named if each.numel()}
    for name, each in weights.items():
        _check_tensor(name, each)
    return weights


def _call(
    model: Any,
    inputs: Sequence[Tensor],
    weights: list[Tensor],
    sources: Sequence[Tensor],
    check_storages: Callable[[], None],
) -> list[Tensor]:
    """Call the model, with the last of the sources in the place of its weights."""
    own = [(each._storage, each._layout) for each in weights]
    values = [each._storage.value for each in sources]
    try:
        for weight, source in zip(weights, sources[len(inputs) :]):
            weight._storage, weight._layout = source._storage, source._layout
        results = _flattened(model(*inputs))
        if any(x._storage.value is not value for x, value in zip((*inputs, *weights), values)):
            raise Refusal(
                "writes to an input, a weight or a buffer, as batch norm does in training"
            )
    finally:
        for weight, (storage, layout) in zip(weights, own):
            weight._storage, weight._layout = storage, layout
    check_storages()
    return results


def _flattened(result: Any) -> list[Tensor]:
    if isinstance(result, (Mapping, tuple, list)):
        items = result.values() if isinstance(result, Mapping) else result
        return [leaf for item in items if item is not None for leaf in _flattened(item)]
    if not isinstance(result, Tensor):
        raise Refusal(f"returns a value of type {type(result).__name__}, which is no tensor")
    return [result]


@contextlib.contextmanager
def _kept_as_it_is(model: Any) -> Iterator[Callable[[], None]]:
    """Undo what the model stores in its modules, or writes to any tensor. The second is refused."""
    storages = [(each, each.value) for each in gc.get_objects() if type(each) is Storage]
    modules = list(model.modules()) if isinstance(model, Module) else []
    tables = [(x, dict(x)) for module in modules for x in (vars(module), module._buffers)]

    def check_storages() -> None:
        if any(storage.value is not value for storage, value in storages):
            raise Refusal("writes to a tensor that outlives the call")

    try:
        yield check_storages
    finally:
        for storage, value in storages:
            storage.value = value
        for table, contents in tables:
            table.clear()
            table.update(contents)
        memo.forget_all()  # Layouts with dynamic sizes would keep the traces alive.
