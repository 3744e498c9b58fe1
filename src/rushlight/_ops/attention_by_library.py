"""Which attention goes to cuDNN, and how its results and gradients are recorded."""

from __future__ import annotations

from rushlight._backends.cuda import driver, settings
from rushlight._core import dtypes, prims, vendor
from rushlight._core.layout import Layout, strided
from rushlight._core.prims import Array
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor, on_value

# The library takes a second or more to plan each shape, so lengths that change must stay away.
_LENGTH_STEP = 64
_WIDTH_STEP, _MAX_WIDTH = 8, 128
_LEAST_CAPABILITY = 80


def suits(query: Tensor, key: Tensor, value: Tensor, causal: bool, grouped: bool) -> bool:
    """For a call on a GPU with no mask and no dropout."""
    if not (settings.attention_kernels["cudnn"] and settings.cudnn.enabled) or settings.ordered:
        return False  # Its gradients are summed in no fixed order.
    if query.dtype not in (dtypes.float16, dtypes.bfloat16) or not query.ndim == key.ndim == 4:
        return False
    batch, heads, length, width = query.shape
    keys = key.shape[2]
    return (
        key.shape == value.shape == (batch, key.shape[1] if grouped else heads, keys, width)
        and bool(query.numel() and key.numel())
        and not (heads % key.shape[1] or length % _LENGTH_STEP or keys % _LENGTH_STEP)
        and not width % _WIDTH_STEP
        and width <= _MAX_WIDTH
        and (length == keys or not causal)
        and driver.gpu(query.device).capability >= _LEAST_CAPABILITY
    )


def _rule(*operands: Layout, how: vendor.Attention) -> Signature:
    length = vendor.regions(how, operands[0].shape, operands[2].shape)[1]
    return Signature((length,), operands[0].dtype, [each.dtype for each in operands])


@formula(_rule, widens=False)
def _attention_by_library(*operands: Array, how: vendor.Attention) -> Array:
    return prims.vendor_attend(how, *operands)


def results(how: vendor.Attention, *operands: Tensor) -> tuple[Tensor, ...]:
    """Return each of the primitive's results, on a storage of its own."""
    flat, query = _attention_by_library(*operands, how=how), operands[0]._layout
    places = vendor.regions(how, query.shape, operands[2]._layout.shape)[0]
    kinds = [query.dtype] * 3 if how.backward else [query.dtype, dtypes.float32]
    layouts = (strided(query.device, kind, *place) for kind, place in zip(kinds, places))
    return tuple(on_value(flat._storage.value, layout) for layout in layouts)
