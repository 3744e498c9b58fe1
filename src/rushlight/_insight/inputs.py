"""An op's inputs as flat bytes: written quickly at the call, and decoded after the run.

Each input is a tag and then its body. A tensor's is its address, the ``FIELDS`` of its layout,
and its sizes and strides. To record more of a tensor, add an entry to ``FIELDS``: the writer and
the reader both follow that table, and the value appears in ``TensorInput.fields``.
"""

from __future__ import annotations

import functools
import struct
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rushlight._core import devices, dtypes, formats
from rushlight._core.layout import Layout
from rushlight._core.memo import Memo
from rushlight._tensor.tensor import Tensor

TENSOR, LIST, NONE, BOOL, INT, FLOAT, OTHER = range(7)
_LONGEST_LIST = 64  # Of numbers. A longer one is data.


class Field(NamedTuple):
    name: str
    code: str  # Its format in ``struct``.
    write: Callable[[Layout], int]
    read: Callable[[int], Any]


def _one_of(name: str, choices: Sequence[Any], get: Callable[[Layout], Any]) -> Field:
    return Field(name, "B", lambda layout: choices.index(get(layout)), choices.__getitem__)


FIELDS = (
    _one_of("dtype", list(dtypes.BY_NAME.values()), lambda layout: layout.dtype),
    _one_of(
        "device",
        [devices.CPU, devices.META, *map(devices.gpu, range(64))],
        lambda layout: layout.device,
    ),
    _one_of("layout", [formats.strided], lambda layout: formats.strided),
    Field("rank", "B", lambda layout: layout.rank, int),
)


class TensorInput(NamedTuple):
    address: int  # Of the tensor object: a pending tensor's data has none yet.
    fields: dict[str, Any]
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


class Other:
    """Stands for an input that is not recorded, such as a string."""


_HEAD = struct.Struct("<BQH")  # The tag, the address, and the length of the description.
_NONE, _OTHER = bytes([NONE]), bytes([OTHER])
_COUNT = struct.Struct("<BI")
_NUMBERS = {bool: (BOOL, struct.Struct("<B?")), int: (INT, struct.Struct("<Bq"))}
_NUMBERS[float] = FLOAT, struct.Struct("<Bd")
_SMALL_INTS = [_NUMBERS[int][1].pack(INT, each) for each in range(1025)]  # Dims, and most sizes.
_BY_TAG = dict(_NUMBERS.values())
_SIZES = {tag: form.size for tag, form in _BY_TAG.items()} | {LIST: _COUNT.size}


class Codec:
    """The writer and the reader for one table of fields."""

    def __init__(self, fields: Sequence[Field] = FIELDS) -> None:
        self._fields = fields
        self._fixed = struct.Struct("<" + "".join(each.code for each in fields))
        self._written = Memo()  # Layouts are interned, so each is described once.
        self._read = functools.lru_cache(4096)(self._read_description)

    def encode(self, values: Iterable[Any]) -> bytes:
        data = b""
        for each in values:
            if isinstance(each, Tensor):
                described = self._written.get(each._layout) or self._describe(each._layout)
                data += _HEAD.pack(TENSOR, id(each), len(described)) + described
            elif type(each) is int and 0 <= each < len(_SMALL_INTS):
                data += _SMALL_INTS[each]
            else:
                data += self._encode_other(each)
        return data

    def _describe(self, layout: Layout) -> bytes:
        fixed = self._fixed.pack(*(each.write(layout) for each in self._fields))
        return self._written.keep(layout, fixed + _varints((*layout.shape, *layout.strides)))

    def _encode_other(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _NUMBERS and (kind is not int or -(2**63) <= value < 2**63):
            tag, form = _NUMBERS[kind]
            return form.pack(tag, value)
        if isinstance(value, (list, tuple)) and _is_worth_listing(value):
            return _COUNT.pack(LIST, len(value)) + self.encode(value)
        return _NONE if value is None else _OTHER

    def decode(self, data: bytes) -> list[Any]:
        """Return a ``TensorInput``, a list, a number, None or ``Other`` for each input."""
        found: list[Any] = []
        at = 0
        try:
            while at < len(data):
                at = self._decode_into(found, data, at)
        except (struct.error, IndexError):
            warnings.warn(
                "the record of an op's inputs ends early, so its shapes are partial", stacklevel=2
            )
        return found

    def without_addresses(self, data: bytes) -> bytes:
        """Return a stream that is the same for all calls on like inputs, to key a cache."""
        plain, at, end = bytearray(data), 0, len(data)
        while at < end:
            tag = data[at]
            if tag == TENSOR and at + _HEAD.size <= end:
                _, _, length = _HEAD.unpack_from(data, at)
                _HEAD.pack_into(plain, at, TENSOR, 0, length)
                at += _HEAD.size + length
            elif tag == TENSOR:
                break
            else:
                at += _SIZES.get(tag, 1)
        return bytes(plain)

    def _decode_into(self, found: list[Any], data: bytes, at: int) -> int:
        tag = data[at]
        if tag == TENSOR:
            _, address, length = _HEAD.unpack_from(data, at)
            at += _HEAD.size + length
            found.append(TensorInput(address, *self._read(data[at - length : at])))
        elif tag == LIST:
            _, count = _COUNT.unpack_from(data, at)
            at += _COUNT.size
            found.append([])
            for _ in range(count):
                at = self._decode_into(found[-1], data, at)
        elif tag in _BY_TAG:
            found.append(_BY_TAG[tag].unpack_from(data, at)[1])
            at += _BY_TAG[tag].size
        else:
            found.append(None if tag == NONE else Other)
            at += 1
        return at

    def _read_description(self, data: bytes) -> tuple[dict[str, Any], Any, Any]:
        pairs = zip(self._fields, self._fixed.unpack_from(data))
        fields = {each.name: each.read(number) for each, number in pairs}
        numbers = _read_varints(data[self._fixed.size :], 2 * fields["rank"])
        return fields, numbers[: fields["rank"]], numbers[fields["rank"] :]


def _is_worth_listing(values: Sequence[Any]) -> bool:
    """Nested lists of numbers are data, and could be large."""
    if not values or isinstance(values[0], Tensor):
        return True
    return len(values) <= _LONGEST_LIST and not isinstance(values[0], (list, tuple))


def _varints(numbers: Iterable[int]) -> bytes:
    """Seven bits to a byte, lowest first: most sizes take one or two."""
    data = bytearray()
    for number in numbers:
        while number >= 128:
            data.append(number & 127 | 128)
            number >>= 7
        data.append(number)
    return bytes(data)


def _read_varints(data: bytes, count: int) -> tuple[int, ...]:
    numbers, at = [], 0
    for _ in range(count):
        number = shift = 0
        while data[at] >= 128:
            number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        numbers.append(number | data[at] << shift)
        at += 1
    return tuple(numbers)


codec = Codec()
