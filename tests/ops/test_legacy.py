import numpy as np
import pytest
import torch
from oracle import agree, both_raise

import rushlight as rl

KINDS = ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"]


@pytest.mark.parametrize("name", [f"{kind}Tensor" for kind in KINDS])
def test_each_type_constructs_converts_and_recognizes(name):
    agree(lambda lib: getattr(lib, name)([[1, 0], [0, 1]]))
    agree(lambda lib: getattr(lib, name)(np.array([1, 0])))
    agree(lambda lib: (getattr(lib, name)(2, 3).zero_(), getattr(lib, name)()))
    agree(lambda lib: (lib.ones(2).type(getattr(lib, name)), lib.ones(2).type(f"torch.{name}")))
    made = getattr(rl, name)(2)
    assert type(made) is rl.Tensor and made.type() == getattr(torch, name)(2).type()
    assert [x for x in KINDS if isinstance(made, getattr(rl, f"{x}Tensor"))] == [name[:-6]]


def test_new_keeps_the_dtype():
    agree(lambda lib: lib.ones(1).long().new([2.5, 3]))
    agree(lambda lib: (lib.ones(1).double().new(2, 3).fill_(1), lib.ones(1).new()))
    agree(lambda lib: lib.ones(1).new(lib.Size([2, 3])).zero_())
    assert rl.ones(1, device="meta").new(2).is_meta


def test_type_with_a_dtype_keeps_history():
    agree(lambda lib, x: x.type(lib.float64), np.float32([1, 2]), grad=True)


def test_a_gpus_type_by_name_asks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(rl.Tensor, "to", lambda self, *targets: targets)
    assert rl.ones(1).type("torch.cuda.LongTensor") == ("cuda", rl.int64)


def test_bad_arguments_raise():
    both_raise(TypeError, lambda lib: lib.FloatTensor(lib.arange(2)))
    both_raise(ValueError, lambda lib: lib.ones(1).type("float"))
