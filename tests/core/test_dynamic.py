import operator
import random

import pytest

from rushlight._compiler.symbols import Trace
from rushlight._core.dynamic import Family, hint, symbol_of

STEPS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max]


def opened(*sizes):
    trace, family = Trace(), Family()
    return trace, [family.atom(trace.argument(at, x), "ab"[at]) for at, x in enumerate(sizes)]


def test_exact_division_leaves_no_dynamic_size_and_no_guard_on_its_value():
    trace, (a, b) = opened(6, 4)
    assert type(a * (b + 1) * 64 // (a * b + a)) is int and a * b % a == 0
    assert a * b is b * a and repr(2 * a * b - 1) == "2*a*b - 1"
    assert trace.compile([])([7, 9]) == ()


@pytest.mark.parametrize("seed", range(40))
def test_a_result_is_right_wherever_its_guards_hold(seed):
    def computed(sizes):
        rng, values = random.Random(seed), [*sizes, 2, -3]
        for _ in range(7):
            step, first, second = rng.choice(STEPS), rng.choice(values), rng.choice(values)
            values.append(step(first, second or 5) + (first < 2.5))
        return values

    trace, sizes = opened(6, 4)
    values = computed(sizes)
    assert [*map(hint, values)] == computed([6, 4])
    bind = trace.compile([*map(symbol_of, values)])
    for other in ([a, b] for a in range(1, 12) for b in range(1, 12)):
        assert bind(other) in (None, tuple(computed(other)))
