"""Seeded tensors from dim labels, for any library, dtype, scale and layout.

``t("N K")`` has dims labelled N and K. Dims that an op pairs up share a label, and no others do.

    N       a label, with the size that ``SIZES`` gives it
    N2      another label of the same size, as in a square matrix
    J=3     a label with a size of its own: a number, or that of another label
    _=3     a dim with no name; ``_`` alone has size 1
"""

import math

import numpy as np

# Small and large sizes. Each group's large sizes multiply to about 10^5, so kernels are threaded.
SIZES = {
    "L": (11, 100_003),
    **{"N": (4, 331), "C": (5, 303)},
    **{"K": (3, 157), "M": (6, 211)},  # With N and C, for products.
    **{"B": (2, 5), "S": (7, 131), "E": (8, 152)},  # Sequences. E divides into four heads.
    **{"I": (4, 6), "O": (6, 10), "T": (13, 3301)},  # B I T: channels in and out, and signals.
    **{"H": (10, 58), "W": (12, 62)},  # B I H W: images.
    **{"Z": (5, 13), "Y": (6, 15), "X": (7, 18)},  # B I Z Y X: volumes.
    **{"P": (3, 41), "Q": (5, 47)},  # For ops that cost more than their size.
    "_": (1, 1),
}
_SPECIAL = (np.nan, np.inf, -np.inf, 0.0, -0.0, -1.5)


def call(*args, **kwargs):
    return args, kwargs


class Maker:
    """What a sample is given as ``t``. Makers with one seed give the same numbers in one order.

    Every method takes ``dtype`` (a name) and ``strided`` to overrule the maker's own.
    ``finish(tensor, names)`` sees each tensor with its labels, and returns the one to use.
    ``special`` scatters NaNs, infinities, zeros and negative numbers over floats of any range.
    """

    def __init__(
        self,
        library,
        dtype="float32",
        *,
        large=False,
        strided=False,
        special=False,
        seed=0,
        finish=lambda tensor, names: tensor,
    ):
        self.library, self.dtype_name, self.dtype = library, dtype, getattr(library, dtype)
        self.large, self.strided, self.special, self.finish = large, strided, special, finish
        self.rng, self.made = np.random.default_rng(seed), 0

    def size(self, label):
        label = label.split("=")[-1]
        return int(label) if label.isdigit() else SIZES[label.rstrip("0123456789")][self.large]

    def shape(self, labels):
        return tuple(self.size(label) for label in labels.split())

    def __call__(self, labels, scale=2.0, **how):
        """Numbers of either sign."""
        return self._spoiled(labels, self.rng.normal(0, scale, self.shape(labels)), how)

    def between(self, labels, low, high, **how):
        return self._spoiled(labels, self._uniform(labels, low, high), how)

    def positive(self, labels, **how):
        return self.between(labels, 0.6, 4, **how)

    def unit(self, labels, **how):
        """Within (0, 1), even when rounded to a half type."""
        return self.between(labels, 0.02, 0.98, **how)

    def nonzero(self, labels, **how):
        return self._spoiled(labels, self._signs(labels) * self._uniform(labels, 0.6, 4), how)

    def signs(self, labels, **how):
        return self.of(labels, self._signs(labels), **how)

    def near_one(self, labels, **how):
        """Of either sign, and such that long products stay in range."""
        return self.of(labels, self._signs(labels) * self._uniform(labels, 0.95, 1.05), **how)

    def weight(self, labels, **how):
        """Scaled so that a layer keeps the size of its input."""
        fan_in = 1 if self._is_whole(how) else math.prod(self.shape(labels)[1:])
        return self(labels, fan_in**-0.5, **how)

    def with_nans(self, labels, **how):
        values = self.rng.normal(0, 2, self.shape(labels))
        if not self._is_whole(how):
            values[self._uniform(labels, 0, 1) < 0.1] = np.nan
        return self.of(labels, values, **how)

    def whole(self, labels, low, high, **how):
        """Whole numbers from ``low`` to ``high``, both included."""
        return self.of(labels, self.rng.integers(low, high + 1, self.shape(labels)), **how)

    def ascending(self, labels, **how):
        return self.of(labels, np.sort(self.rng.normal(0, 2, self.shape(labels))), **how)

    def mask(self, labels, **how):
        return self.of(labels, self._uniform(labels, 0, 1) < 0.6, dtype="bool", **how)

    def index(self, labels, below, distinct=False, **how):
        """Positions in a dim labelled ``below``; if ``distinct``, none twice in a row."""
        bound, shape = self.size(str(below)), self.shape(labels)
        if distinct:
            values = self.rng.random((*shape[:-1], bound)).argsort()[..., : shape[-1]]
        else:
            values = self.rng.integers(0, bound, shape)
        return self.of(labels, values, dtype="int64", **how)

    def complex(self, labels, **how):
        real, imaginary = self.rng.normal(0, 2, (2, *self.shape(labels)))
        dtype = "complex128" if self.dtype_name == "float64" else "complex64"
        return self.of(labels, real + 1j * imaginary, dtype=dtype, **how)

    def conditioned(self, labels, **how):
        """Matrices whose singular values are spread evenly from 1 to 2."""
        left, _, right = np.linalg.svd(self.rng.normal(size=self.shape(labels)), False)
        return self.of(labels, left * np.linspace(1, 2, left.shape[-1]) @ right, **how)

    def definite(self, labels, **how):
        """Symmetric matrices whose eigenvalues are spread evenly from 1 to 2."""
        basis = np.linalg.qr(self.rng.normal(size=self.shape(labels)))[0]
        values = basis * np.linspace(1, 2, basis.shape[-1]) @ basis.swapaxes(-1, -2)
        return self.of(labels, (values + values.swapaxes(-1, -2)) / 2, **how)

    def triangular(self, labels, **how):
        """Well-conditioned lower triangles."""
        size = self.shape(labels)[-1]
        return self.of(labels, np.tril(self._uniform(labels, -2, 2) / size) + np.eye(size), **how)

    def log_probabilities(self, labels, **how):
        values = self.rng.normal(size=self.shape(labels))
        return self.of(labels, values - np.logaddexp.reduce(values, -1, keepdims=True), **how)

    def of(self, labels, values, *, dtype=None, strided=None):
        """A tensor of the given values, which are broadcast to the labels' sizes."""
        dtype, shape = dtype or self.dtype_name, self.shape(labels)
        values = np.broadcast_to(values, shape)
        if "int" in dtype:
            values = np.rint(values).astype(np.int64)
        elif dtype in ("float16", "bfloat16"):
            values = values.astype(np.float32)  # So that every library rounds the same number.
        if shape and (self.strided if strided is None else strided):
            tensor = self._with_gaps(values, dtype)
        else:
            tensor = self._tensor(values.copy(), dtype)
        names = [label.split("=")[0] for label in labels.split()]
        return self.finish(tensor, tuple(None if name == "_" else name for name in names))

    def _spoiled(self, labels, values, how):
        if self.special and not self._is_whole(how):
            values.flat[self.rng.integers(0, values.size, 5 * len(_SPECIAL))] = _SPECIAL * 5
        return self.of(labels, values, **how)

    def _with_gaps(self, values, dtype):
        """By turns: dims reversed and rows padded, or every other element. Gaps hold junk."""
        self.made += 1
        reverse = self.made % 2 and values.ndim > 1
        values = values.T if reverse else values
        *outer, inner = values.shape
        used = (..., slice(3, None) if reverse else slice(1, None, 2))
        junk = np.nan if values.dtype.kind in "fc" else 99
        memory = np.full((*outer, inner + 3 if reverse else 2 * inner), junk, values.dtype)
        memory[used] = values
        tensor = self._tensor(memory, dtype)[used]
        return tensor.permute(*range(values.ndim)[::-1]) if reverse else tensor

    def _tensor(self, array, dtype):
        return self.library.tensor(array).to(getattr(self.library, dtype))

    def _is_whole(self, how):
        return "int" in how.get("dtype", self.dtype_name)

    def _uniform(self, labels, low, high):
        return self.rng.uniform(low, high, self.shape(labels))

    def _signs(self, labels):
        return self.rng.choice([-1.0, 1.0], self.shape(labels))


def within(prefix, names, suffix=""):
    """Spell a table's key out: ``within("fft.", "fft ifft")`` is ``"fft.fft fft.ifft"``."""
    return " ".join(prefix + name + suffix for name in names.split())
