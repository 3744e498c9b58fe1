"""The dicts in which a module keeps its parameters, buffers and children."""

from __future__ import annotations

import weakref
from typing import Any


class Registry(dict[str, Any]):
    """A dict whose entries are also attributes of its owner.

    ``self.weight`` is then a plain attribute look-up, with no call of ``__getattr__``, and programs
    that edit ``_parameters`` or ``_modules`` directly still see their edits. The owner is held
    weakly, so that a model is freed as soon as it is dropped.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, entries: Any = ()) -> None:
        self._owner = weakref.ref(owner)
        self.update(entries)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        owner = self._owner()
        if owner is not None and not hasattr(type(owner), name):  # A method is never hidden.
            owner.__dict__[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        if (owner := self._owner()) is not None:
            owner.__dict__.pop(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    # dict's own versions of these bypass the two methods above.
    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __ior__(self, entries: Any) -> Registry:  # type: ignore[override,misc]
        self.update(entries)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        value = self[name]
        del self[name]
        return value

    def popitem(self) -> tuple[str, Any]:
        name = next(reversed(self), "")
        return name, self.pop(name)

    def clear(self) -> None:
        for name in list(self):
            del self[name]
