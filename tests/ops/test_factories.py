import pytest
from differential import check_line, check_line_raises

VALID = [
    "lib.arange(0, 5, 2, dtype=lib.float16)",
    "lib.arange(0.5, 3, dtype=lib.long)",
    "lib.arange(0, 1, 0.25)",
    "lib.arange(end=3)",
    "lib.arange(tensor(3))",
    "lib.arange(True)",
    "lib.linspace(0, 1, 1)",
    "lib.linspace(0, 1, 0)",
    "lib.linspace(0, 10, 4, dtype=lib.long)",
    "lib.eye(2, 3, dtype=lib.bool)",
    "lib.full((2,), True)",
    "lib.full((), 1j)",
    "lib.full((2,), np.float64(1))",
    "lib.full((2,), tensor(1.0, dtype=lib.float64))",
    "lib.full((1,), tensor(1))",
    "lib.zeros_like(matrix, memory_format=None)",
    "lib.zeros_like(matrix[:, ::2].t())",
    "matrix.new_ones(2)",
    "matrix.new_full((1,), 2)",
    "matrix.new_tensor([1])",
    "matrix.new_zeros(size=(1,))",
    "lib.zeros(2, dtype=complex)",
    "lib.arange(0, 3.5, dtype=lib.int64), lib.arange(1, 1.5, dtype=lib.int64)",
    "lib.logspace(-1, 2, 4)",
    "lib.logspace(0, 15, 16, dtype=lib.long), lib.logspace(1, 2j, 3, base=2)",
    "lib.range(1, 4), lib.range(0, 1, 0.3)",
    "lib.range(5, 0, -2, dtype=lib.int), lib.scalar_tensor(1)",
    "lib.empty_permuted((2, 3, 4), (2, 0, 1)).stride()",
]
INVALID = [
    "lib.arange(5, 0)",
    "lib.arange(0, 1, 0)",
    "lib.arange(0, 3, 0.5, dtype=lib.long)",
    "lib.arange(-2 ** 63, 2 ** 63 - 1)",
    "lib.arange(1e+30)",
    "lib.arange(0, 1, nan)",
    "lib.arange()",
    "lib.arange(None)",
    "lib.linspace(0, 1, -1)",
    "lib.eye(-1)",
    "lib.full((2,), None)",
    "lib.full((2,), 1e+40)",
    "lib.full((2,), 1000000000.0, dtype=lib.half)",
    "lib.zeros(2, foo=1)",
    "lib.zeros(2, dtype='float32')",
    "lib.zeros(2, dtype=np.float32)",
    "lib.zeros(matrix.shape[0], matrix.shape[1:])",
    "lib.range(1, 0)",
    "lib.logspace(0, 1, -1)",
    "lib.empty_permuted((2, 3), (0, 0))",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
