import pytest
from differential import check_line, check_line_raises

VALID = [
    "data = bytearray(8); lib.frombuffer(data, dtype=lib.int16, count=2, offset=2).fill_(1); data",
    "lib.frombuffer(b'abcd', dtype=lib.bfloat16), lib.frombuffer(b'ab', dtype=lib.uint8).add_(1)",
    "array = np.zeros(2); lib.asarray(array).add_(1); lib.asarray(array, copy=True).add_(5); array",
    "lib.asarray([1, 2])",
    "lib.asarray(np.float64(1)), lib.asarray(bytearray(b'ab'), dtype=lib.int8)",
    "lib.asarray(leaf) is leaf, lib.asarray(ints, dtype=lib.float, requires_grad=True)",
]
INVALID = [
    "lib.frombuffer(b'abc', dtype=lib.int16)",
    "lib.frombuffer(b'', dtype=lib.int16)",
    "lib.frombuffer(b'abcd', dtype=lib.int16, count=3)",
    "lib.frombuffer([1], dtype=lib.int16)",
    "lib.asarray([1], copy=False)",
    "lib.asarray(vector, dtype=lib.long, copy=False)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
