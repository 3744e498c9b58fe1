"""Compile a function for every size that its dynamic dims allow, as a list of variants."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rushlight._compiler import symbols
from rushlight._core import counters, dtypes, errors
from rushlight._core.dynamic import Refusal
from rushlight._cpp import dims, variants
from rushlight._cpp.arithmetic import Assembler
from rushlight._cpp.dims import Dim
from rushlight._cpp.objects import Image
from rushlight._cpp.recorder import Recorder
from rushlight._cpp.variants import Variant
from rushlight._tensor.tensor import Tensor

_MAX_VARIANTS = 200
_THREADS = 2  # C++ never passes fewer, and no plan depends on how many more.


class Input(NamedTuple):
    dtype: dtypes.dtype
    shape: Sequence[int | Dim]


@dataclass
class Program:
    """``function`` takes the inputs and then the weights, and returns a list of tensors."""

    function: Callable[..., Sequence[Tensor]]
    inputs: Sequence[Input]
    image: Image
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)

    @property
    def dims(self) -> list[Dim]:
        sizes = (size for each in self.inputs for size in each.shape)
        return list(dict.fromkeys(size for size in sizes if isinstance(size, Dim)))

    def add_variant(self, sizes: Sequence[int]) -> Variant:
        """Raises what the function raises at these sizes."""
        self.variants.append(self._compile(sizes, symbols.Trace()))
        return self.variants[-1]

    def cover(self, points: np.ndarray | None = None) -> None:
        """Add variants until one accepts each point."""
        left = dims.points(self.dims) if points is None else points
        left = np.column_stack([left, np.full(len(left), _THREADS)])
        for at in range(_MAX_VARIANTS):
            if at == len(self.variants):
                self.variants.append(self._variant_or_failure(left[0, :-1].tolist()))
            if not len(left := left[~self.variants[at].arithmetic.accepts(left)]):
                return
        raise NotImplementedError(
            f"the model needs more than {_MAX_VARIANTS} plans for the sizes that its dims allow, "
            "as a loop over a dynamic size does; narrow their ranges, or make some static"
        )

    def _variant_or_failure(self, sizes: Sequence[int]) -> Variant:
        trace = symbols.Trace()
        try:
            return self._compile(sizes, trace)
        except _ModelError as failed:
            return Variant(Assembler(trace), str(failed))

    def _compile(self, sizes: Sequence[int], trace: symbols.Trace) -> Variant:
        recorder = Recorder()
        open_sizes = [
            _open_size(recorder, trace.argument(at, size), dim)
            for at, (size, dim) in enumerate(zip(sizes, self.dims))
        ]
        try:
            results = self._record(recorder, open_sizes)
            threads = trace.argument(len(sizes), _THREADS)
            return variants.compile_variant(recorder, results, trace, threads, self.image)
        except Refusal as refusal:
            at = ", ".join(f"{dim.name} = {size}" for dim, size in zip(self.dims, sizes))
            raise _refusal(
                refusal, f"{refusal} when {at}" if self.variants else str(refusal)
            ) from None
        except Exception as error:
            own = self._error_at(sizes)
            if own is not None and not self.variants:
                raise own from None
            if type(own) is type(error):
                raise _ModelError(f"{type(error).__name__}: {error}") from None
            reason = f"uses a dynamic size where it cannot be followed ({error})"
            raise _refusal(error, reason) from error

    def _error_at(self, sizes: Sequence[int]) -> Exception | None:
        """Tell the function's own errors from those that only dynamic sizes cause."""
        try:
            self._record(Recorder(), sizes)
        except Exception as error:
            return error
        except Refusal as refusal:
            raise _refusal(refusal, str(refusal)) from None
        return None

    def _record(self, recorder: Recorder, sizes: Sequence[Any]) -> list[Tensor]:
        known: dict[Any, Any] = dict(zip(self.dims, sizes))
        shapes = [(x.dtype, [known.get(n, n) for n in x.shape]) for x in self.inputs]
        shapes += [(dtypes.from_numpy(x.dtype), [*x.shape]) for x in self.weights.values()]
        with recorder.recording():
            results = self.function(*(recorder.source(*each) for each in shapes))
            if not all(each._layout.numel and not each.is_complex() for each in results):
                raise Refusal("returns a tensor that is empty or complex")
            return [variants.packed_copy(each) for each in results]

    def fields(self) -> list[Any]:
        """In the order in which ``program.hpp`` reads them. A dynamic size is ``~`` its number."""
        own = self.dims
        return [
            [(dim.name, dim.min, dim.max or 0) for dim in own],
            [
                ("", dtype, [~own.index(n) if isinstance(n, Dim) else n for n in shape])
                for dtype, shape in self.inputs
            ],
            [(name, dtypes.from_numpy(x.dtype), list(x.shape)) for name, x in self.weights.items()],
            [tuple(each.fields()) for each in self.variants],
        ]


class _ModelError(Exception):
    """The model itself raises at some sizes, as it does past the end of a table of positions."""


def _open_size(recorder: Recorder, symbol: symbols.Symbol, dim: Dim) -> Any:
    """A dim of size 1 broadcasts, so it gets plans of its own."""
    return 1 if symbol == 1 else recorder.family.atom(symbol, dim.name)


def _refusal(error: BaseException, reason: str) -> NotImplementedError:
    """Name the user's innermost line, and the op that it called."""
    line, inner = errors.user_line(), []
    for frame, number in traceback.walk_tb(error.__traceback__):
        inner.append(frame)
        if not frame.f_code.co_filename.startswith(errors.PACKAGE):
            line, inner = f"{frame.f_code.co_filename}, line {number}", []
    names = [x.f_locals["entry"].name for x in inner if x.f_code in counters.op_code]
    names += [x.f_code.co_name for x in inner[:1] if hasattr(Tensor, x.f_code.co_name)]
    place = f"in {names[0]}, called at {line}" if names else f"at {line}"
    return NotImplementedError(f"the model cannot be exported: it {reason}, {place}")
