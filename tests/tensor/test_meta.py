import pytest
from differential import check_line, check_line_raises

VALID = [
    "meta + scalar",
    "meta + 1",
    "meta.sum()",
    "meta @ meta.t()",
    "meta.t().contiguous()",
    "lib.cat([meta, meta])",
    "meta.long() // meta.long()",
    "meta.copy_(matrix)",
    "meta.fill_(1)",
    "meta.zero_()",
    "meta.clone()",
    "meta.resize_(10)",
    "lib.zeros_like(meta, device='cpu')",
    "matrix.to('meta')",
    "matrix.to(meta)",
    "lib.tensor([1], device='meta')",
    "matrix[:, ::2].to('meta')",
    "matrix.t().to('meta')",
]
INVALID = [
    "meta + matrix",
    "meta.item()",
    "meta.tolist()",
    "meta.nonzero()",
    "meta.numpy()",
    "bool(meta[0, 0])",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
