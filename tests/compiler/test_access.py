import itertools
import math

import numpy as np

from rushlight._compiler.access import Access, restate
from rushlight._compiler.symbols import Trace, same


def positions(access, shape):
    points = itertools.product(*map(range, shape))
    return [access.offset + sum(map(math.prod, zip(point, access.strides))) for point in points]


def random_access(rng, choices):
    shape = tuple(rng.integers(1, 5, rng.integers(1, 4)).tolist())
    strides = tuple(int(rng.choice(choices)) * (size > 1) for size in shape)
    return Access(strides, int(rng.integers(4))), shape


def test_a_restated_access_reaches_the_same_elements():
    rng, restated = np.random.default_rng(0), 0
    for _ in range(20_000):
        access, shape = random_access(rng, [0, 1, 2, 3, 4, 7, 12])
        view, domain = random_access(rng, [0, 1, 2, 3, 4, 6, 8])
        seen = positions(view, domain)
        if max(seen) < math.prod(shape) and (found := restate(access, shape, view, domain)):
            assert positions(found, domain) == [positions(access, shape)[at] for at in seen]
            restated += 1
    assert restated > 3000


def test_bind_recomputes_numbers_and_refuses_what_was_decided_otherwise():
    trace = Trace()
    a, b, c = (trace.argument(at, hint) for at, hint in enumerate((6, 2, 3)))
    assert same(a, b * c) and b < 10 and not same(b, c)
    bind = trace.compile([a // b + 1])
    assert bind((20, 4, 5)) == (6,)
    assert bind((16, 4, 4)) == (5,)  # A no from same() is not a promise.
    assert bind((21, 4, 5)) is None
    assert bind((50, 10, 5)) is None
