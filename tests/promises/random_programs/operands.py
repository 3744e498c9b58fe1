"""Draw the arguments of a step: partners, scalars, indices and shapes."""

import numpy as np
import torch

from .bounds import magnitude
from .writer import MOST_ELEMENTS, Unsuitable

HALVES = (torch.float16, torch.bfloat16)


def is_float(tensor):
    return tensor.dtype in (torch.float32, torch.float64)


def is_number(tensor):
    return tensor.dtype != torch.bool


def has_dims(tensor):
    return tensor.ndim > 0


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("torch.")


def common_shape(first, second):
    """Return the shape that two broadcast to, or None if there is none of a workable size."""
    try:
        shape = np.broadcast_shapes(tuple(first), tuple(second))
    except ValueError:
        return None
    return shape if np.prod(shape) <= MOST_ELEMENTS else None


def pick_or_new(w, suits, shape, dtype=None, exact=False):
    if w.chance(0.65):
        try:
            return w.pick(suits, exact)
        except Unsuitable:
            pass
    return w.new(shape, dtype)


def narrower(w, shape):
    """Return a shape that broadcasts to ``shape``."""
    kept = shape[w.one_of(0, 0, 0, 0, 1, 1, 2) :]
    return [1 if w.chance(0.2) else size for size in kept]


def partner(w, shape, *, grows=True, dtype=None, exact=False):
    """Return a tensor that broadcasts with ``shape``, or to it if the result may not grow."""

    def suits(tensor):
        common = common_shape(shape, tensor.shape)
        fits = common is not None and (grows or common == tuple(shape))
        return fits and dtype in (None, dtype_name(tensor))

    return pick_or_new(w, suits, narrower(w, shape), dtype, exact)


def scalar(w, tensor, integer=False):
    """Return a nonzero number. On a GPU, half types round one differently from the oracle."""
    if integer or w.chance(0.4):
        return w.numbers.choice([1, 2, 3, 5] + [-1, -2] * (tensor.dtype != torch.uint8))
    inexact = [0.1, -1 / 3] * (tensor.dtype not in HALVES)
    return w.numbers.choice([1.0, -1.0, 2.0, 3.0, -2.0, 4.0, 0.5, 1.5, -0.25, *inexact])


def position(w, size):
    return w.numbers.randrange(-size, size) if size else 0


def a_slice(w, size):
    form = w.one_of(":", "{0}:", ":{1}", "{0}:{1}", "::{2}", "{0}::{2}", "{0}:{1}:{2}", "1:", ":-1")
    start, stop = w.numbers.randint(0, size // 3), size - w.numbers.randint(0, size // 3)
    return form.format(start, stop, w.numbers.randint(2, 3))


def basic_index(w, shape):
    """Return the text of an index of slices, numbers, None and an ellipsis."""
    count = w.one_of(*range(len(shape) + 1), len(shape))
    from_end = w.chance(0.25) or not count
    parts = ["..."] * from_end
    for size in shape[len(shape) - count :] if from_end else shape[:count]:
        parts.append(str(position(w, size)) if w.chance(0.2) and size else a_slice(w, size))
        if w.chance(0.05):
            parts.append("None")
    return ", ".join(parts)


def indices(w, shape, size, negative=False):
    """Return the code for indices below ``size``: known data, or a pending result."""
    if not size:
        raise Unsuitable
    low = -size if negative else 0
    if w.chance(0.5):
        return w.data(shape, "int64", low, size - 1)
    return f"({w.data(shape, 'int64', low + 1, size)} - 1)"


def mask(w, shape):
    """Return the code for a mask of just this shape."""
    if w.chance(0.6):
        try:
            name = w.pick(lambda tensor: tensor.shape == tuple(shape), exact=True)
            return f"({name} {w.one_of('>', '<=', '!=')} {w.numbers.randint(0, 2)})"
        except Unsuitable:
            pass
    return w.data(shape, "bool")


def check_conversion(w, name, dtype):
    """Refuse a conversion that magnifies an error, or that C leaves undefined."""
    tensor = w[name]
    if dtype in (torch.float32, torch.float64):
        return
    if w.bound(tensor).error or (dtype in HALVES and tensor.requires_grad):
        raise Unsuitable
    if tensor.is_floating_point() and not dtype.is_floating_point and dtype != torch.bool:
        negative = dtype == torch.uint8 and (tensor < 0).any()
        if negative or magnitude(tensor) > torch.iinfo(dtype).max:
            raise Unsuitable


def apart(w, target, source, elementwise=True):
    """Return code for ``source`` that has a defined meaning while ``target`` is written."""
    ours, theirs = w[target], w[source]
    if ours.untyped_storage()._cdata != theirs.untyped_storage()._cdata:
        return source
    if elementwise:
        refused = ours.is_contiguous() and theirs.is_contiguous() and w.chance(0.3)
        refused &= ours.numel() > 1  # Only PyTorch refuses to copy one element onto itself.
        same = ours.is_set_to(theirs)
        if same or refused or not np.shares_memory(_addresses(ours), _addresses(theirs)):
            return source
    return w.one_of(f"{source}.clone()", f"({source} * True)")


def _addresses(tensor):
    return (tensor.view(torch.int16) if tensor.dtype in HALVES else tensor).detach().numpy()
