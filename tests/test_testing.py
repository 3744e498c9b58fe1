import math

import numpy as np
import pytest
import torch

import rushlight as rl


def verdict(lib, pair, options):
    try:
        lib.testing.assert_close(*pair(lib), **options)
    except (AssertionError, TypeError, ValueError) as error:
        return type(error)
    return None


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"equal_nan": True, "check_dtype": False},
        {"rtol": 0, "atol": 1.5},
        {"check_stride": True, "allow_subclasses": False},
    ],
)
def test_verdicts_are_those_of_pytorch(options):
    pairs = [
        lambda lib: (lib.ones(5000), lib.ones(5000) + 1e-6),
        lambda lib: (lib.ones(2), lib.ones(2) + 1e-4),
        lambda lib: (lib.ones(2).double(), lib.ones(2).double() + 1e-6),
        lambda lib: (lib.ones(2).half(), lib.ones(2) + 1e-4),
        lambda lib: (lib.ones(2), lib.ones(1, 2)),
        lambda lib: (lib.ones(2, 2), lib.ones(2, 2).t()),
        lambda lib: (lib.tensor([2**60]), lib.tensor([2**60 + 128])),
        lambda lib: (lib.tensor([True]), lib.tensor([False])),
        lambda lib: (lib.tensor([1j]), lib.tensor([1.1j])),
        lambda lib: (lib.tensor([math.nan, math.inf]), lib.tensor([math.nan, math.inf])),
        lambda lib: (lib.tensor([math.inf]), lib.tensor([-math.inf])),
        lambda lib: (lib.nn.Parameter(lib.ones(2)), lib.ones(2)),
        lambda lib: ([lib.ones(1), {"a": 1.0, "b": None}], (lib.ones(1), {"a": 1.0, "b": None})),
        lambda lib: ({"a": [1, 2]}, {"a": [1, 3]}),
        lambda lib: ({"a": 1}, {"b": 1}),
        lambda lib: ([1], [1, 1]),
        lambda lib: (1.0, 1 + 1e-9),
        lambda lib: (1, 1.0),
        lambda lib: (np.ones(2), np.ones(2) + 1),
        lambda lib: (lib.ones(2), np.ones(2)),
        lambda lib: (lib.ones(()), 1.0),
        lambda lib: ("a", "a"),
    ]
    assert [verdict(rl, x, options) for x in pairs] == [verdict(torch, x, options) for x in pairs]


def test_one_tolerance_needs_the_other():
    with pytest.raises(ValueError, match="both rtol and atol"):
        rl.testing.assert_close(1, 1, rtol=0.1)


def test_the_message_says_where_and_by_how_much():
    with pytest.raises(AssertionError, match=r"^oops: 2 of 3 .* 9.0 at \(2,\).* item \['w'\]"):
        rl.testing.assert_close(
            {"w": rl.tensor([1.0, 2, 9])}, {"w": rl.ones(3)}, msg=lambda text: f"oops: {text}"
        )
