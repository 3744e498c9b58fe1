import pytest
from differential import assert_close, check_line, check_line_raises

import rushlight as rl
from rushlight._ops import table

VALID = [
    "lib.add(matrix, matrix, out=lib.empty(2, 3, dtype=lib.float64))",
    "lib.add(matrix.t(), 1, out=lib.empty(0))",
    "lib.sum(matrix, 0, out=lib.empty(3, dtype=lib.float64))",
    "lib.max(matrix, 0, out=(lib.empty(0), lib.empty(0, dtype=lib.long))).values",
    "lib.zeros(2, out=lib.empty(0, dtype=lib.long))",
    "lib.arange(3, out=lib.empty(0))",
    "lib.full((2,), 1, out=lib.empty(0))",
    "lib.eq(matrix, 1, out=lib.empty(0))",
    "lib.add(matrix, matrix, out=matrix)",
    "lib.exp(input=matrix)",
    "lib.sum(input=matrix)",
    "lib.add(input=matrix, other=1)",
    "lib.mul(matrix, other=2)",
]
INVALID = [
    "lib.add(matrix, matrix, out=lib.empty(2, 3, dtype=lib.long))",
    "lib.add(leaf, 1, out=lib.empty(3))",
    "lib.add(matrix, 1, out=meta)",
    "lib.add(meta, 1, out=matrix)",
    "lib.sum(input=3)",
    "lib.exp(1.0)",
    "lib.exp()",
    "lib.sum()",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


def _operands(entry):
    """Return arguments for an op that takes nothing but tensors, or else None."""
    required = [name for name in entry.parameters if name not in entry.defaults]
    kinds = [entry.body.__annotations__.get(name, "") for name in required]
    if not kinds or not all(kind == "Array" or kind.startswith("Tensor") for kind in kinds):
        return None
    dtype = rl.int64 if entry.name.startswith(("bitwise", "gcd", "lcm")) else rl.float64
    square = rl.tensor([[1.25, 2.5], [3.75, 1.0]]).to(dtype)
    return [square + at for at in range(len(required))]


_NEEDS_OTHER_OPERANDS = {"addmv", "baddbmm", "masked_fill", "masked_scatter", "clamp"}
_IN_EVERY_FORM = [
    name
    for name, entry in table.OPS.items()
    if hasattr(rl, name)
    and hasattr(rl.Tensor, name)
    and hasattr(rl, name + "_")
    and f"{name}_" not in table.OPS
    and name != "detach"  # Its in-place form writes nothing.
    and name not in _NEEDS_OTHER_OPERANDS
    and _operands(entry)
]


@pytest.mark.parametrize("name", _IN_EVERY_FORM)
def test_function_method_in_place_and_out_forms_agree(name):
    first, *rest = _operands(table.OPS[name])
    expected = getattr(rl, name)(first, *rest)
    assert_close(getattr(first, name)(*rest), expected)

    out = rl.empty(0, dtype=expected.dtype)
    assert getattr(rl, name)(first, *rest, out=out) is out
    assert_close(out, expected)

    target = first.clone()
    assert getattr(target, name + "_")(*rest) is target
    assert target._version == 1
    assert_close(target, expected.to(first.dtype))


def test_no_op_takes_a_number_or_none_for_a_tensor():
    checked = 0
    for name, entry in table.OPS.items():
        for at, parameter in enumerate(entry.parameters):
            if entry.body.__annotations__.get(parameter) == "Tensor":
                for wrong in (1, None, [1.0]):
                    with pytest.raises(TypeError, match=f"{name}: {parameter} must be a Tensor"):
                        entry.function(*[rl.ones(1)] * at, wrong)
                checked += 1
    assert checked > 100
