import ctypes
import pickle

import pytest
from differential import check_line, check_line_raises

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("ignore:TypedStorage")

VALID = [
    "s = matrix[1:].untyped_storage(); (s.nbytes(), s.size(), len(s), s.element_size(), s[7])",
    "s = matrix.t().storage(); (s.nbytes(), s.size(), s.element_size(), s.tolist(), s[-1])",
    "(repr(ints.storage()), repr(scalar.untyped_storage()), str(ints.storage().dtype))",
    "matrix.untyped_storage() is matrix[1].untyped_storage()",
    "matrix[1].data_ptr() - matrix.untyped_storage().data_ptr()",
    "matrix.clone().untyped_storage().data_ptr() == matrix.untyped_storage().data_ptr()",
    "y = matrix + 1; matrix.storage()[1] = 9; (y, matrix)",
    "y = matrix + 1; matrix.untyped_storage().fill_(0); (y, matrix)",
    "s = matrix.untyped_storage()[4:8]; s.fill_(0); (matrix, s.nbytes())",
    "s = matrix.untyped_storage().clone(); s.fill_(0); matrix",
    "y = matrix * 0; y.untyped_storage().copy_(matrix.untyped_storage()); y",
    "s = lib.UntypedStorage([1, 2, 3]); s.resize_(5); (s.tolist()[:3], s.size())",
    "lib.empty(2, 3, device='meta').untyped_storage().nbytes()",
    "lib.empty(0).untyped_storage().data_ptr()",
    "y = lib.empty(0).set_(matrix.untyped_storage(), 1, (2, 2), (1, 2)); y.neg_(); (y, matrix)",
    "y = lib.empty(0).set_(matrix.t()); (y, y.is_set_to(matrix.t()), y.is_set_to(matrix))",
    "lib.empty(0, dtype=lib.int32).set_(matrix.untyped_storage())",
    "lib.empty(0).set_(matrix[1], 1, (2,))",
    "y = lib.empty(0).set_(matrix.storage(), 0, (50,)); (y[:3], matrix.storage().size())",
    "y = matrix[0]; (matrix.set_(), y)",
    "lib.FloatTensor(lib.FloatStorage([1, 2]))",
    "lib.ByteTensor(lib.ByteStorage.from_buffer(b'ab'))",
    "lib.ShortStorage.from_buffer(b'abcd', 'big').tolist()",
    "lib.asarray(matrix.untyped_storage(), dtype=lib.int16)",
    "(lib.is_storage(ints.storage()), lib.is_storage(ints))",
    "(isinstance(matrix.storage(), lib.FloatStorage), isinstance(ints.storage(), lib.Storage))",
    "[lib.typename(x) for x in (ints, ints.storage(), 3, len, lib.nn.ReLU())]",
    "(matrix.is_shared(), matrix.share_memory_().add_(1), matrix[0].is_shared())",
    "(ints.is_signed(), ints.is_same_size(matrix), scalar.is_nonzero())",
    "S = type('S', (lib.Tensor,), {}); y = leaf.as_subclass(S); y.sum().backward(); leaf.grad",
    "S = type('S', (lib.Tensor,), {}); y = ints.as_subclass(S); y.zero_(); (type(y) is S, ints)",
    "(matrix.get_device(), matrix.is_pinned(), matrix.is_mps, matrix.is_nested)",
]
INVALID = [
    "matrix.untyped_storage()[999]",
    "matrix.untyped_storage()[::2]",
    "lib.empty(0).set_(ints)",
    "lib.empty(0).set_(ints.storage())",
    "lib.empty(0).set_(matrix.storage(), -1, (2,))",
    "lib.empty(0).set_(3)",
    "leaf.set_(matrix)",
    "a = np.ones(2, 'f'); lib.empty(0).set_(lib.from_numpy(a).untyped_storage(), 0, (9,))",
    "y = matrix * 1; z = (leaf.sum() * y).sum(); y.set_(matrix); z.backward()",
    "matrix.pin_memory()",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("every_mode")
def test_a_storages_address_stays_linked():
    x = rl.zeros(100_000)
    first = ctypes.c_float.from_address(x.untyped_storage().data_ptr())
    x.add_(2)
    assert first.value == 2


def test_storages_pickle():
    x = rl.arange(3, dtype=rl.int16).share_memory_()
    typed, untyped, tensor = pickle.loads(pickle.dumps([x.storage(), x.untyped_storage(), x]))
    assert (typed.tolist(), untyped.nbytes(), tensor.is_shared()) == ([0, 1, 2], 6, False)


def test_only_a_shared_map_writes_to_its_file(tmp_path):
    path = tmp_path / "bytes"
    rl.from_file(path, shared=True, size=3, dtype=rl.uint8).add_(7)
    assert rl.from_file(path, size=2, dtype=rl.uint8).add_(1).tolist() == [8, 8]
    assert path.read_bytes() == b"\7\7\7"
    assert rl.UntypedStorage.from_file(path, nbytes=3)[1:][1:].tolist() == [7]
    with pytest.raises(RuntimeError, match="cannot map 4 bytes"):
        rl.UntypedStorage.from_file(path, nbytes=4)


@pytest.mark.parametrize("name", ["uint16", "uint64", "float8_e4m3fn", "complex32"])
def test_a_lacking_dtype_has_a_name_but_no_tensors(name):
    dtype, x = getattr(rl, name), rl.ones(4)
    assert isinstance(dtype, rl.dtype) and str(dtype) == f"torch.{name}"
    for ask in (x.to, x.view, x.type, lambda d: rl.ones(1, dtype=d), lambda d: x.sum(dtype=d)):
        with pytest.raises(NotImplementedError, match=f"{name} is not supported"):
            ask(dtype)
