import pytest
from differential import check_line, check_line_raises

VALID = [
    "tensor([1, 2.0])",
    "tensor([True, 1])",
    "tensor([])",
    "tensor([[]])",
    "tensor(1j)",
    "tensor([np.float64(1)])",
    "tensor([np.float32(1), 1.0])",
    "tensor(np.int32(1))",
    "tensor([np.int32(1), 2])",
    "tensor(range(3))",
    "tensor((1, 2))",
    "tensor([np.ones(2), np.ones(2)])",
    "tensor([scalar, scalar])",
    "tensor([tensor([1]), tensor([2])])",
    "tensor([scalar, 1])",
    "tensor([tensor(1, dtype=lib.int8), True])",
    "tensor([2 ** 63], dtype=lib.float32)",
    "tensor([2 ** 70, 1.0])",
    "tensor([2 ** 62 + 1, 1.5], dtype=lib.long)",
    "tensor([-1], dtype=lib.uint8)",
    "tensor([1.9, -1.9], dtype=lib.int8)",
    "tensor([10000000000.0], dtype=lib.half)",
    "tensor([2, 0], dtype=lib.bool)",
    "tensor([1e+300])",
    "tensor(np.ones(2), dtype=lib.bfloat16)",
    "tensor(bytearray(b'ab'))",
    "tensor(leaf)",
    "tensor(leaf, requires_grad=True)",
    "tensor(matrix.t())",
    "lib.Tensor(2, 3).shape",
    "lib.Tensor([1, 2])",
    "lib.Tensor()",
    "lib.Tensor(np.ones(2))",
    "lib.Tensor(matrix)",
    "lib.Tensor(leaf)",
    "lib.Tensor(matrix.shape).shape",
    "lib.Tensor(ints)",
    "lib.as_tensor(np.arange(3), dtype=lib.float32)",
    "lib.as_tensor(matrix) is matrix",
    "lib.as_tensor(3)",
    "lib.from_numpy(np.ones((0, 3)))",
    "lib.from_numpy(np.array(2))",
    "lib.from_numpy(np.broadcast_to(np.ones(2), (2, 2))) + 1",
    "lib.from_numpy(np.zeros(9, np.uint8)[1:].view('f')) + 1",
    "a = np.ones(4); y = lib.from_numpy(a); y[1:].mul_(2); a[0] = 5; (a.tolist(), y)",
    "a = matrix.t().numpy(); a[0] = 5; matrix.add_(1); (a.tolist(), a.strides, matrix)",
    "np.from_dlpack(matrix).tolist()",
    "tensor(np.arange(3, dtype=np.uint16), dtype=lib.int64)",
]
INVALID = [
    "tensor([matrix, matrix])",
    "tensor([[1], [1, 2]])",
    "tensor('a')",
    "tensor(None)",
    "tensor([None])",
    "tensor({1})",
    "tensor([300], dtype=lib.uint8)",
    "tensor([nan], dtype=lib.long)",
    "tensor([1j], dtype=lib.float32)",
    "tensor(np.array(['a']))",
    "tensor(b'ab')",
    "tensor([1], requires_grad=True)",
    "seen = []; seen.append(seen); tensor(seen)",
    "lib.as_tensor(np.arange(3)[::-1])",
    "lib.from_numpy(np.ones((3, 1))[:, ::-1])",
    "a = matrix.numpy(); matrix.resize_(20)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
