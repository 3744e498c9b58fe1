"""A second home of some top-level functions, from which scripts and editors import them."""

from rushlight._ops import table as _table
from rushlight._tensor.tensor import Tensor  # noqa: F401
from rushlight.nn import functional as F  # noqa: F401

__all__ = [
    *("atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "broadcast_shapes"),
    *("broadcast_tensors", "cartesian_prod", "cdist", "chain_matmul", "einsum", "istft", "lu"),
    *("meshgrid", "norm", "pca_lowrank", "split", "stft", "svd_lowrank", "tensordot", "unique"),
    *("unique_consecutive", "unravel_index"),
]
globals().update({name: _table.functions[name] for name in __all__})
