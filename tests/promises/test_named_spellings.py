"""Names through what is not an op, and the old API's rarer spellings.

Each case is a few statements on the tensors of ``outcome``, and the names of the last.
"""

from collections import OrderedDict

import numpy as np
import pytest
from named_samples import named, parse

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


class Sub(rl.Tensor):
    pass


# PyTorch 2.7.1 gives these names.
OLD = {
    "rl.zeros(size=(2, 3), names=['N', '*'])": "N _",
    "rl.zeros(2, names=None)": "_",
    "rl.randn(3, 3, out=m)": "N C",
    "rl.tensor(m)": "N C",
    "rl.tensor(u, names=('A', 'B')); u": "_ _",
    "rl.as_tensor(m, dtype=rl.float64)": "N C",
    "rl.asarray(m, copy=True)": "N C",
    "rl.Tensor(m)": "N C",
    "rl.FloatTensor(m)": "N C",
    "Sub(m)": "N C",
    "m.as_subclass(Sub)": "N C",
    "rl.nn.Buffer(m)": "N C",
    "m.type(rl.DoubleTensor)": "N C",
    "m.type('torch.LongTensor')": "N C",
    "u.type_as(v.double())": "_ _",
    "m.share_memory_()": "N C",
    "m.clone().detach_()": "N C",
    "m.data": "N C",
    "m.data = u; m": "_ _",
    "u.data = m; u": "N C",
    "m.data = v; m": "C",
    "list(x)[1]": "C W",
    "m.H": "C N",
    "m.real": "N C",
    "~(m > 0)": "N C",
    "m.polygamma(1)": "N C",
    "np.sin(m)": "_ _",
    "rl.from_dlpack(m)": "_ _",
    "m.rename(N='C', C='N')": "C N",
    "m.rename(None, ...)": "_ C",
    "u.refine_names('a', 'b', '...')": "a b",
    "m.align_to('C', None, 'N', None)": "C _ N _",
    "u.align_to('A', ...)": "A _ _",
    "v.align_as(other=x)": "N C W",
    "x.flatten(dims=['C', 'W'], out_dim='F')": "N F",
    "x.flatten(start_dim='C', end_dim='W', out_dim='F')": "N F",
    "rl.flatten(input=x, dims=['C', 'W'], out_dim='F')": "N F",
    "x.flatten(['C', 'W'], 'C')": "N C",
    "u.flatten(0, 1, 'F')": "F",
    "x.unflatten(dim='W', sizes=OrderedDict(a=2, b=2))": "N C a b",
    "x.unflatten('W', [[None, 2], ['W', 2]])": "N C _ W",
    "rl.unflatten(x, 'W', (2, 2), ('a', 'b'))": "N C a b",
    "rl.unflatten(x, 'W', sizes=(2, 2), names=('a', 'b'))": "N C a b",
    "rl.nn.Unflatten('W', (('a', 2), ('b', 2)))(x)": "N C a b",
    "x.select(dim='C', index=1)": "N W",
    "x[:, :1].squeeze('C')": "N W",
    "rl.concatenate([m, u], axis='C')": "N C",
    "m.index_fill_('C', rl.tensor([0]), 1.0)": "N C",
    "rl.nn.Softmax('C')(m)": "N C",
    "x.diagonal(outdim='N', dim1='N', dim2='W', offset=1)": "C N",
    "x.std('C', False, True)": "N C W",
    "rl.var_mean(x, ['C', 'W'])[1]": "N",
    "x.kthvalue(1, 'C').indices": "N W",
    "rl.sum(x, 'C', out=rl.empty(0))": "N W",
    "rl.addmm(u, u, u, out=m)": "N C",
    "u.copy_(v)": "_ C",
    "u.resize_as_(x)": "N C W",
    "u[0] = v; u": "_ _",
}
# And these errors.
OLD_ERRORS = {
    "rl.zeros([1] * 65, names=[f'a{k}' for k in range(65)])": RuntimeError,
    "rl.zeros(2, names=('a\\n',))": RuntimeError,
    "rl.tensor(m, names=('N', None))": RuntimeError,
    "m.names = 'NC'; m": RuntimeError,
    "m.rename(**{})": RuntimeError,
    "m.rename(N=1)": TypeError,
    "m.refine_names(None)": RuntimeError,
    "m.align_to('C', 'C', 'N')": RuntimeError,
    "x.flatten('W', 'C', 'F')": RuntimeError,
    "x.unflatten('W', (('N', 2), ('b', 2)))": RuntimeError,
    "u.size('C')": RuntimeError,
    "u.select('C', 0)": RuntimeError,
    "x.select('C', 5)": IndexError,
    "rl.cat([u, m], 'C')": RuntimeError,
    "v.rename('Z') in m": RuntimeError,
    "m[:, 0] = v; m": RuntimeError,
    "m.resize_(9)": RuntimeError,
}
# PyTorch refused these.
NEW = {
    "reversed(x)": "N C W",
    "m.T": "C N",
    "m.cfloat().mH": "C N",
    "m.cfloat().imag": "N C",
    "m.where(u > 0, v)": "N C",
    "m.new(2, 2)": "_ _",
    "m.set_(u)": "N C",
    "u.set_(x)": "N C W",
    "u.set_(x.untyped_storage())": "_",
    "u.set_(x, 0, (4, 6))": "_ _",
    "m.set_(x.untyped_storage(), 0, (3, 3), (4, 1))": "N C",
}
NEW_ERRORS = dict.fromkeys(
    ["m.set_()", "m.set_(v)", "m.set_(m.t())", "m.set_(u.untyped_storage())"], RuntimeError
)


def outcome(case):
    specs = {"x": "N=2 C=3 W=4", "m": "N=3 C=3", "v": "C=3", "u": "_=3 _=3"}
    scope = {"rl": rl, "np": np, "Sub": Sub, "OrderedDict": OrderedDict}
    scope |= {name: named(spec) for name, spec in specs.items()}
    steps, _, last = case.rpartition("; ")
    exec(steps, scope)
    return eval(last, scope)


@pytest.mark.parametrize(("case", "names"), (OLD | NEW).items())
def test_names(case, names):
    result = outcome(case)
    assert (result.names, result.ndim) == (parse(names), len(parse(names)))


@pytest.mark.parametrize(("case", "error"), (OLD_ERRORS | NEW_ERRORS).items())
def test_errors(case, error):
    with pytest.raises(error):
        outcome(case)


def test_plain_values_come_out():
    x = rl.tensor([1.5, 2.0], names=["N"])
    assert x.tolist() == x.numpy().tolist() == np.asarray(x).tolist() == [1.5, 2.0]
    assert (2.0 in x, f"{x[0]:.2f}", float(x[:1]), bool(x[:1])) == (True, "1.50", 1.5, True)
    assert f"{x}" == "tensor([1.5000, 2.0000], names=('N',))"
