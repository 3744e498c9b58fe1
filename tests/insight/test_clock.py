import random

import pytest

from rushlight._insight import clock
from rushlight._insight.clock import Pair

EPOCH, ZERO = 1_800_000_000_123_456_789, 2**55 + 17


def pairs(rate, start, noise=lambda: 0):
    ticks = range(start, start + 101_000, 1000)
    return [Pair(EPOCH + round(each * rate) + noise(), ZERO + each) for each in ticks]


@pytest.mark.parametrize("rate", [1 / 3.7, 1.0, 1000 / 24])
def test_ticks_map_to_the_nanosecond_between_and_beyond_the_pairs(rate):
    convert = clock.converter(pairs(rate, 0), pairs(rate, 10**12))
    for ticks in (-5000, 0, 123_456_789_012, 10**12 + 10**9):
        assert abs(convert(ZERO + ticks) - EPOCH - round(ticks * rate)) <= 1


def test_interrupted_readings_are_discarded():
    rng = random.Random(0)

    def noise():
        return rng.choice([-1, 1]) * 5_000_000 if rng.random() < 0.1 else rng.randint(-20, 20)

    convert = clock.converter(pairs(0.4, 0, noise), pairs(0.4, 10**9, noise))
    for ticks in range(0, 10**9, 10**8):
        assert abs(convert(ZERO + ticks) - EPOCH - round(ticks * 0.4)) <= 20


def test_a_counter_that_stands_still_gives_a_time():
    assert clock.converter([Pair(EPOCH, 0)], [Pair(EPOCH + 10, 0)])(0) == EPOCH + 5


def test_the_real_counter_advances():
    first, *_, last = clock.measure_pairs()
    assert last.ticks > first.ticks
