"""Where features that most programs never use wrap every op, at the cost of one test to the rest.

An interceptor is called in place of an op, as ``(op, proceed, *args, **kwargs)``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

Interceptor = Callable[..., Any]

active: list[Interceptor] = []
_users: list[Interceptor] = []


def add(interceptor: Interceptor) -> None:
    """It stays until it has been removed as often as it was added."""
    _users.append(interceptor)
    _refresh()


def remove(interceptor: Interceptor) -> None:
    _users.remove(interceptor)
    _refresh()


def _refresh() -> None:
    """Finalizers call this too, so it repeats until it has caught up rather than take a lock."""
    seen = None
    while seen != _users:
        seen = list(_users)
        active[:] = dict.fromkeys(seen)


def around(op: object, proceed: Callable[..., Any]) -> Callable[..., Any]:
    for each in tuple(active):
        proceed = functools.partial(each, op, proceed)
    return proceed
