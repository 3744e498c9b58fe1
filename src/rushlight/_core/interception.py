"""Where features that most programs never use attach, at the cost of one test to the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

# Called in place of something, as ``(subject, proceed, *args, **kwargs)``.
Interceptor = Callable[..., Any]


class Chain:
    """The interceptors of one kind of subject. By default, the last added runs outermost."""

    def __init__(self) -> None:
        self.active: list[Interceptor] = []  # Empty, or holding all of them as one.
        self._users: list[Interceptor] = []

    def add(self, interceptor: Interceptor, *, innermost: bool = False) -> None:
        """It stays until it has been removed as often as it was added."""
        if innermost:
            self._users.insert(0, interceptor)
        else:
            self._users.append(interceptor)
        self._refresh()

    def remove(self, interceptor: Interceptor) -> None:
        self._users.remove(interceptor)
        self._refresh()

    def _refresh(self) -> None:
        """Finalizers call this too, so it repeats until it has caught up, and takes no lock."""
        seen = None
        while seen != self._users:
            seen = list(self._users)
            self.active[:] = [functools.reduce(_wrapped, dict.fromkeys(seen))] if seen else []

    def call(self, subject: Any, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for intercept in self.active:
            return intercept(subject, proceed, *args, **kwargs)
        return proceed(*args, **kwargs)


def _wrapped(inner: Interceptor, outer: Interceptor) -> Interceptor:
    def both(subject: Any, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return outer(subject, functools.partial(inner, subject, proceed), *args, **kwargs)

    return both


ops = Chain()  # The subject is the op's entry in the table.
nodes = Chain()  # A step of a backward pass, with its gradients as the argument.
functions = Chain()  # A call of a custom autograd Function. The subject is its class.
modules = Chain()
ranges = Chain()  # The name of some other stretch of the library's work.
