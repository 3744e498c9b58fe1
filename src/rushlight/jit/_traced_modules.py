"""A traced module is its original in all but its calls: the two share one dict of attributes."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from rushlight.jit._replaying import Replayer
from rushlight.nn.modules.module import Module

_set_type = vars(object)["__class__"].__set__


def traced(module: Module, methods: Iterable[str]) -> Module:
    twin = object.__new__(_class_for(module, tuple(methods)))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


def _class_for(module: Module, methods: tuple[str, ...]) -> type[Module]:
    base = module.__class__

    def change_class(self: Module, new: type[Module]) -> None:
        module.__class__ = new
        _set_type(self, _class_for(module, methods))

    members: dict[str, Any] = {
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "__new__": lambda cls, *args, **kwargs: base(*args, **kwargs),  # As slicing does.
        "__class__": property(lambda self: module.__class__, change_class),
        "__reduce_ex__": lambda self, protocol: module.__reduce_ex__(protocol),
        "__deepcopy__": lambda self, memo: traced(copy.deepcopy(module, memo), methods),
        "__call__": staticmethod(Replayer(module)),
    }
    members |= {name: staticmethod(Replayer(getattr(module, name))) for name in methods}
    metaclass: Any = type(base)
    made = metaclass(base.__name__, (Module,), members)
    made.__bases__ = (base,)  # Only now, so that the user's ``__init_subclass__`` does not run.
    return made
