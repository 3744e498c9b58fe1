import pytest
from counting import counted, fallbacks
from differential import check_line, check_line_raises

import rushlight as rl

VALID = [
    "lib._foreach_add([matrix, vector], [matrix, vector], alpha=2), lib._foreach_sub([vector], 1)",
    "lib._foreach_mul_([matrix, vector], [2, 3]), lib._foreach_div_((vector,), scalar), matrix",
    "lib._foreach_lerp_([vector], [vector * 2], weight=0.25), lib._foreach_pow(2, [vector])",
    "lib._foreach_addcmul([vector], [vector], [vector], tensor([3.0]))",
    "lib._foreach_addcdiv_([vector], [vector], [vector + 1], value=-2)",
    "lib._foreach_maximum([vector], 2), lib._foreach_minimum_([vector], [vector.flip(0)])",
    "lib._foreach_norm([matrix, vector]), lib._foreach_norm([vector], inf, lib.float64)",
    "lib._foreach_zero_([matrix]), lib._foreach_copy_([vector], [ints[1, :1]]), vector",
    "lib._foreach_sqrt([vector]), lib._foreach_neg_([vector]), lib._foreach_max([matrix])",
    "grad(lib._foreach_mul([leaf], [leaf])[0].sum(), leaf)",
]
INVALID = [
    "lib._foreach_add([], 1)",
    "lib._foreach_add([vector], [vector, vector])",
    "lib._foreach_add([vector], vector)",
    "lib._foreach_neg(vector)",
    "lib._foreach_add_([leaf], 1)",
    "lib._foreach_div_([ints], 2)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("compiled")
def test_an_average_of_many_tensors_needs_no_fallback():
    average, weights = ([rl.full((3,), each) for _ in range(4)] for each in (1.0, 3.0))
    with counted() as counts:
        rl._foreach_lerp_(average, weights, 0.25)
    assert not fallbacks(counts)
    assert [each.tolist() for each in average] == [[1.5] * 3] * 4
