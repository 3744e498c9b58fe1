"""The two unpicklers: one for trusted files, and one that builds only tensors and plain data."""

from __future__ import annotations

import collections
import pickle
import struct
from collections.abc import Callable
from typing import Any

from rushlight._checkpoints import limits, names, rebuilding
from rushlight._core import devices, dtypes
from rushlight._core.shapes import Size
from rushlight._ops import results
from rushlight._ops.storages import TypedStorage
from rushlight._tensor.tensor import Tensor
from rushlight.nn.parameter import Parameter
from rushlight.torch_version import TorchVersion

FindStorage = Callable[[dtypes.dtype, str, str, int], TypedStorage]
_ENTRY_BYTES = 128  # The most that a set or an OrderedDict takes for each key.


def _encode(text: Any, encoding: Any) -> bytes:
    """How protocol 2 spells bytes. ``codecs.encode`` would run any codec that the file names."""
    if type(text) is not str or encoding != "latin1":
        raise limits.refusal("encodes something other than bytes")
    return text.encode(encoding)


_PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "_codecs.encode": _encode,
    **{f"builtins.{each.__name__}": each for each in (bytes, bytearray, complex, set, frozenset)},
}
# The types of the arguments with which picklers call each class. With others a class would allocate
# what a number says, or walk through a tensor that is expanded to any size.
_SIGNATURES: dict[type, list[tuple[type, ...]]] = {
    collections.OrderedDict: [(), (list,)],
    collections.Counter: [(), (dict,)],
    set: [(), (list,)],
    frozenset: [(), (list,)],
    bytes: [(), (bytes,)],
    bytearray: [(), (bytes,), (str, str)],
    complex: [(float, float)],
    Size: [(), (tuple,), (list,)],
    TorchVersion: [(str,)],
    devices.device: [(str,), (str, int)],
    Parameter: [(Tensor,), (Tensor, bool)],
    **{each: [(tuple,), (tuple, dict)] for each in results.TYPES.values()},
}


def unpickle(
    file: Any,
    find_storage: FindStorage,
    known: dict[str, Any],
    budget: limits.Budget | None,
    options: dict[str, Any],
) -> Any:
    """Read one pickle. ``known`` stands in for PyTorch's names. With no budget it is trusted."""
    unpickler: Any = _Trusting(file, **options) if budget is None else _Safe(file, budget, options)
    unpickler.known = known
    unpickler.persistent_load = lambda saved_id: _resolve(saved_id, find_storage)
    return unpickler.load()


def _resolve(saved_id: Any, find_storage: FindStorage) -> Any:
    kind, *details = rebuilding.expect(saved_id, tuple)[:7]
    if rebuilding.expect(kind, str) == "module":
        return details[0]  # The old format lists each module's class, beside its source text.
    if any(view is not None for view in details[4:]):
        raise NotImplementedError("load: views of storages, from PyTorch 0.4, are not supported")
    return find_storage(*map(rebuilding.expect, details, (dtypes.dtype, str, str, int)))


class _Trusting(pickle.Unpickler):
    known: dict[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        if known := self.known.get(f"{module}.{name}"):
            return known
        ours = names.our_module(module)
        try:
            return super().find_class(ours, name)
        except (ImportError, AttributeError) as error:
            if ours != module:
                error.add_note(f"The file needs {module}.{name}, which rushlight does not have.")
            raise


class _Opcodes(dict[int, Any]):
    def __missing__(self, opcode: int) -> Any:
        raise pickle.UnpicklingError(
            f"load: the file is damaged: no checkpoint has opcode {opcode}"
        )


def _checked(opcode: bytes, check: Callable[[Any], None]) -> tuple[int, Any]:
    """Return the entry for an opcode that does what it always does, once ``check`` has passed."""
    usual = pickle._Unpickler.dispatch[opcode[0]]

    def load(self: Any) -> None:
        check(self)
        usual(self)

    return opcode[0], load


class _Safe(pickle._Unpickler):
    """The Python unpickler, because the C one lets a file set any attribute of any object.

    After a mark, ``stack`` has the items since it, and ``metastack[-1]`` what came before.
    """

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]
    known: dict[str, Any]

    def __init__(self, file: Any, budget: limits.Budget, options: dict[str, Any]) -> None:
        super().__init__(file, **options)
        self._budget = budget
        self._allowed = names.allowed_by_user()
        self._users_classes = tuple(x for x in self._allowed.values() if isinstance(x, type))

    def load(self) -> Any:
        obj = super().load()
        limits.check_nesting(obj)
        return obj

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        for allowed in (self._allowed, _PLAIN_DATA, self.known):
            if path in allowed:
                self._budget.spend([path])
                return allowed[path]
        raise pickle.UnpicklingError(
            f"load: the file asks for {path:.200}, which is not a supported tensor type or plain "
            "data, and could run code. If you trust the file, pass weights_only=False, or allow "
            "that one name with torch.serialization.add_safe_globals()."
        )

    def _check_call(self) -> None:
        self._check_arguments(*self.stack[-2:])

    def _check_call_with_keywords(self) -> None:
        if self.stack[-3] not in self._users_classes:
            raise limits.refusal("passes keywords to a class that takes none")

    def _check_arguments(self, function: Any, arguments: Any) -> None:
        self._budget.spend([rebuilding.expect(arguments, tuple)])
        if not isinstance(function, type) or function in self._users_classes:
            return  # Our functions check for themselves, and the user vouches for the rest.
        given = tuple(map(type, arguments))
        if given not in _SIGNATURES.get(function, ()):
            listed = ", ".join(each.__name__ for each in given[:5])
            raise limits.refusal(f"calls {function.__name__}({listed}), as no checkpoint does")
        if function is bytearray and given == (str, str) and arguments[1] != "latin-1":
            raise limits.refusal("encodes something other than bytes")
        if given == (list,) or given == (dict,):
            self._budget.spend(_hashed(function, arguments[0]), _ENTRY_BYTES * len(arguments[0]))

    def _check_target(self, target: Any, expected: type) -> None:
        if isinstance(target, Tensor) or not isinstance(target, (expected, *self._users_classes)):
            raise limits.refusal(f"tries to put items into a {type(target).__name__}")

    def _check_append(self) -> None:
        self._check_target(self.stack[-2], list)

    def _check_appends(self) -> None:
        self._check_target(self.metastack[-1][-1], list)

    def _check_setitem(self) -> None:
        self._check_target(self.stack[-3], dict)
        self._budget.spend(self.stack[-2:-1])

    def _check_setitems(self) -> None:
        self._check_target(self.metastack[-1][-1], dict)
        self._check_keys()

    def _check_additems(self) -> None:
        self._check_target(self.metastack[-1][-1], set)
        self._check_members()

    def _check_keys(self) -> None:
        self._budget.spend(self.stack[::2])

    def _check_members(self) -> None:
        self._budget.spend(self.stack)

    def _build(self) -> None:
        target, state = self.stack[-2:]
        self._budget.spend([state])
        if type(target) is collections.OrderedDict:  # A state dict has its versions there.
            # Not pickle's own way, which would call a ``__setstate__`` that the file had set.
            vars(target).update(rebuilding.attributes(self.stack.pop()))
        elif isinstance(target, self._users_classes) and not isinstance(target, Tensor):
            super().load_build()  # type: ignore[misc]
        else:
            raise limits.refusal(f"tries to set attributes of a {type(target).__name__}")

    def _bytearray8(self) -> None:
        """Python's own allocates the declared length before it reads."""
        self.stack.append(bytearray(self.read(*struct.unpack("<Q", self.read(8)))))

    dispatch = _Opcodes(pickle._Unpickler.dispatch)
    # These reach a class without ``find_class``, or call one without the checks.
    for _opcode in pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.INST + pickle.OBJ:
        del dispatch[_opcode]
    dispatch.update(
        [
            _checked(pickle.REDUCE, _check_call),
            _checked(pickle.NEWOBJ, _check_call),
            _checked(pickle.NEWOBJ_EX, _check_call_with_keywords),
            _checked(pickle.APPEND, _check_append),
            _checked(pickle.APPENDS, _check_appends),
            _checked(pickle.SETITEM, _check_setitem),
            _checked(pickle.SETITEMS, _check_setitems),
            _checked(pickle.ADDITEMS, _check_additems),
            _checked(pickle.DICT, _check_keys),
            _checked(pickle.FROZENSET, _check_members),
            (pickle.BUILD[0], _build),
            (pickle.BYTEARRAY8[0], _bytearray8),
        ]
    )


def _hashed(container: type, contents: Any) -> list[Any]:
    """Return what making the container would hash. Python 2 gave an OrderedDict a list of pairs."""
    if container is collections.OrderedDict:
        return [rebuilding.expect(pair, list, tuple)[0] for pair in contents]
    return contents
