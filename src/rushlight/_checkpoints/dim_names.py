"""The archive record that holds dim names. PyTorch does not look for it, so it reads the rest.

It has one entry for each tensor, in the order in which loading the pickle makes them. Stored files
depend on that order.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Sequence

from rushlight._core.names import Clash, Names, checked
from rushlight._tensor.naming import set_names
from rushlight._tensor.tensor import Tensor

RECORD = "dim_names.json"
_VERSION = 1


def encoded(entries: Sequence[Names | None]) -> bytes:
    return json.dumps({"version": _VERSION, "tensors": entries}).encode()


def _damaged(why: object) -> RuntimeError:
    return RuntimeError(f"load: the file's record {RECORD} is damaged: {why}")


class Reader:
    """Hands out a record's entries as the tensors are made, so that ``__setstate__`` sees names."""

    def __init__(self, contents: bytes) -> None:
        try:
            record = json.loads(contents)
        except (ValueError, RecursionError) as error:
            raise _damaged(error) from None
        if not isinstance(record, dict) or "version" not in record:
            raise _damaged("it has no version")
        if record["version"] != _VERSION:
            raise RuntimeError(
                f"load: the file's record {RECORD} has version {record['version']!r}, "
                "which needs a later release of rushlight"
            )
        if not isinstance(record.get("tensors"), list):
            raise _damaged("it has no list of tensors")
        self._entries = deque(record["tensors"])

    def naming(self, rebuild: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda *arguments: self._named(rebuild(*arguments))

    def _named(self, tensor: Tensor) -> Tensor:
        if not self._entries:
            raise _damaged("it lists fewer tensors than the file has")
        try:
            return set_names(tensor, checked(self._entries.popleft(), tensor.ndim))
        except (Clash, TypeError) as error:
            raise _damaged(error.args[0]) from None

    def finish(self) -> None:
        if self._entries:
            raise _damaged("it lists more tensors than the file has")
