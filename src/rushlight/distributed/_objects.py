"""Collectives on Python objects. They travel as pickles, so the ranks must trust one another."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import _collectives, _groups, _pairs


def _packed(value: Any) -> Tensor:
    return host.adopt(np.frombuffer(pickle.dumps(value), np.uint8).copy())


def _unpacked(contents: Tensor) -> Any:
    return pickle.loads(contents.numpy())


def _length(contents: Tensor | None) -> Tensor:
    return host.adopt(np.array([0 if contents is None else contents.numel()], np.int64))


def _room(length: int) -> Tensor:
    return host.adopt(np.empty(length, np.uint8))


def _rooms_for_all(own: Tensor, group: _groups.ProcessGroup) -> list[Tensor]:
    lengths = host.adopt(np.zeros(group.size(), np.int64))
    _collectives.all_gather_into_tensor(lengths, _length(own), group)
    return [*map(_room, lengths.tolist())]


def _fill(name: str, given: list[Any] | None, values: list[Any]) -> None:
    if given is None or len(given) != len(values):
        raise ValueError(f"{name}: expected a list of {len(values)} places for the objects")
    given[:] = values


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Fill the list with each rank's object."""
    if found := _groups.chosen(group):
        rooms = _rooms_for_all(own := _packed(obj), found)
        _collectives.all_gather(rooms, own, found)
        _fill("all_gather_object", object_list, [*map(_unpacked, rooms)])


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Any = None,
    group_dst: int | None = None,
) -> None:
    """Fill the list on ``dst``, which is rank 0 by default, with each rank's object."""
    if found := _groups.chosen(group):
        root = found._root("dst", dst, group_dst)
        rooms = _rooms_for_all(own := _packed(obj), found) * (root == found.rank())
        _collectives.gather(own, rooms, group=found, group_dst=root)
        if rooms:
            _fill("gather_object", object_gather_list, [*map(_unpacked, rooms)])


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Fill every rank's list with the objects in that of ``src``, which is rank 0 by default."""
    if found := _groups.chosen(group):
        root = found._root("src", src, group_src)
        own = _packed(list(object_list)) if root == found.rank() else None
        _collectives.broadcast(length := _length(own), group=found, group_src=root)
        contents = _room(length.item()) if own is None else own
        _collectives.broadcast(contents, group=found, group_src=root)
        if own is None:
            _fill("broadcast_object_list", object_list, _unpacked(contents))


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Any = None,
    group_src: int | None = None,
) -> None:
    """Put first in each rank's output list the object at its place in the input list of ``src``."""
    if found := _groups.chosen(group):
        root = found._root("src", src, group_src)
        pieces = [*map(_packed, scatter_object_input_list or ())] if root == found.rank() else []
        _collectives.scatter(
            length := _length(None), [*map(_length, pieces)], group=found, group_src=root
        )
        _collectives.scatter(contents := _room(length.item()), pieces, group=found, group_src=root)
        scatter_object_output_list[0] = _unpacked(contents)


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Any = None,
    device: Any = None,
    group_dst: int | None = None,
) -> None:
    """Send the objects in a list."""
    contents = _packed(list(object_list))
    for each in (_length(contents), contents):
        _pairs.send(each, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
) -> int:
    """Fill a list with the objects that a rank sends, and return that rank."""
    sender = _pairs.recv(length := _length(None), src, group, group_src=group_src)
    if sender >= 0:
        _pairs.recv(contents := _room(length.item()), sender, group)
        _fill("recv_object_list", object_list, _unpacked(contents))
    return sender
