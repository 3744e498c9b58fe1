"""Show tensors as text, laid out as PyTorch lays them out."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._names import rules
from rushlight._ops.table import FUNCTION, method, op
from rushlight._tensor import naming, tape
from rushlight._tensor.tensor import Tensor, requires_grad


@dataclasses.dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


@op(forms=FUNCTION, names=rules.nameless)
def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    A tensor of more than ``threshold`` elements shows only ``edgeitems`` at each end of each dim.
    ``profile`` is "default", "short" or "full", and the other arguments override it. Each call
    sets ``sci_mode``; None leaves the choice of scientific notation to the data.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile {profile!r} is not among {list(_PROFILES)}")
    named = zip(
        ("precision", "threshold", "edgeitems", "linewidth"),
        (precision, threshold, edgeitems, linewidth),
    )
    given: dict[str, Any] = {name: value for name, value in named if value is not None}
    start = _options if profile is None else _PROFILES[profile]
    _options = dataclasses.replace(start, sci_mode=sci_mode, **given)


class _RealFormat:
    """One notation and one width that suit all the numbers shown."""

    def __init__(self, shown: np.ndarray) -> None:
        self.spec, self.point = "", ""
        if shown.dtype.kind == "f":
            shown = shown[np.isfinite(shown) & (shown != 0)]
            self.spec, self.point = _notation(np.abs(shown))
        self.width = max(map(len, map(self.unpadded, shown.ravel().tolist())), default=1)

    def unpadded(self, number: Any) -> str:
        return format(number, self.spec) + (self.point if math.isfinite(number) else "")

    def __call__(self, number: Any) -> str:
        return self.unpadded(number).rjust(self.width)


def _notation(sizes: np.ndarray) -> tuple[str, str]:
    """Return a format spec for floats of these nonzero sizes, and what follows each number."""
    scientific = False
    if sizes.size:
        low, high = float(sizes.min()), float(sizes.max())
        wide = high / low > 1000 or high > 1e8 or low < 1e-4
        scientific = wide if _options.sci_mode is None else _options.sci_mode
    if scientific:
        return f".{_options.precision}e", ""
    return (".0f", ".") if (sizes == np.ceil(sizes)).all() else (f".{_options.precision}f", "")


class _ComplexFormat:
    def __init__(self, shown: np.ndarray) -> None:
        self.real, self.imag = _RealFormat(shown.real), _RealFormat(shown.imag)
        self.width = self.real.width + self.imag.width + 1

    def __call__(self, number: complex) -> str:
        imag = self.imag.unpadded(number.imag)
        return f"{self.real(number.real)}{'' if imag.startswith('-') else '+'}{imag}j"


def _nested(
    rows: Any, cuts: list[bool], indent: int, formatter: _RealFormat | _ComplexFormat
) -> str:
    """Lay out nested lists. ``cuts`` says, for each dim, whether its middle was left out."""
    if not cuts:
        return formatter(rows)
    if cuts[0] and not rows:
        return "[...]"
    items = [_nested(row, cuts[1:], indent + 1, formatter) for row in rows]
    if cuts[0]:
        items.insert(len(items) // 2, "..." if cuts[1:] else " ...")
    if not cuts[1:]:
        count = max(1, (_options.linewidth - indent) // (formatter.width + 2))
        items = [", ".join(items[at : at + count]) for at in range(0, len(items), count)]
    separator = "," + "\n" * max(1, len(cuts) - 1) + " " * (indent + 1)
    return f"[{separator.join(items)}]"


def _elements(tensor: Tensor, indent: int) -> str:
    shown, edge = tensor._storage.read(tensor._layout), _options.edgeitems
    cuts = [shown.size > _options.threshold and size > 2 * edge for size in shown.shape]
    if any(cuts):
        kept = [
            np.r_[:edge, n - edge : n] if cut else np.r_[:n] for n, cut in zip(shown.shape, cuts)
        ]
        shown = shown[np.ix_(*kept)]
    if tensor.dtype.is_floating_point:
        shown = shown.astype(np.float64)
    formatter = _ComplexFormat(shown) if tensor.dtype.is_complex else _RealFormat(shown)
    return _nested(shown.tolist(), cuts, indent, formatter)


def _notes(tensor: Tensor) -> list[str]:
    """Return what the elements do not show."""
    layout, notes = tensor._layout, []
    if not tensor.is_cpu:
        notes.append(f"device='{layout.device}'")
    all_cut = not _options.edgeitems and layout.numel
    if tensor.is_meta or all_cut or (not layout.numel and layout.rank != 1):
        notes.append(f"size={layout.shape}")
    shows_elements = layout.numel and not tensor.is_meta
    implied = (bool, int, float, complex) if shows_elements else (float,)
    if layout.dtype not in map(dtypes.of_number, implied):
        notes.append(f"dtype={layout.dtype}")
    return notes + _history(tensor) + [f"names={tensor._names}"] * tensor.has_names()


def _history(tensor: Tensor) -> list[str]:
    try:
        grad_fn = tape.current_grad_fn(tensor)
    except RuntimeError:  # A view that autograd has lost track of must still print.
        return ["grad_fn=<Invalid>"]
    if grad_fn is not None:
        return [f"grad_fn=<{grad_fn.name()}>"]
    return ["requires_grad=True"] if requires_grad(tensor) else []


@method
def __repr__(self: Tensor) -> str:
    with naming.ignored():  # As a decorator, it would pass for the user's line.
        return _text(self)


def _text(self: Tensor) -> str:
    text = "tensor(" if type(self) is Tensor else f"{type(self).__name__}("
    indent = len(text)
    text += "..." if self.is_meta else _elements(self, indent) if self._layout.numel else "[]"
    used = len(text.rpartition("\n")[2]) + 2
    for note in _notes(self):
        if used + len(note) + 2 > _options.linewidth:
            text, used = f"{text},\n{' ' * indent}{note}", indent + len(note)
        else:
            text, used = f"{text}, {note}", used + len(note) + 2
    return text + ")"
