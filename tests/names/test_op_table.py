"""Every op of the table, in every form, on samples whose dims are named by their labels.

No check here reads a rule. Labels have distinct sizes, so a size says which name a dim must have.
"""

import collections
import functools
import inspect
import warnings

import numpy as np
import pytest
from named_table import EXPECTED, OWN_SAMPLES, RESIZING, UNCOMPARED
from samples import FAMILY_OF, SAMPLES, Maker, function_of

import rushlight as rl
from rushlight._ops import table

SIZES = {
    **{"I": 6, "B": 7, "K": 9, "O": 10, "P": 11, "Q": 13, "H": 14, "N": 17, "C": 19, "W": 22},
    **{"M": 23, "S": 27, "E": 28, "T": 31, "L": 37, "Z": 9, "Y": 15, "X": 17, "_": 1},
}


CASES = [
    pytest.param(name, sample, id=f"{name}-{at}")
    for name in table.OPS
    for at, sample in enumerate(OWN_SAMPLES.get(name) or SAMPLES.get(name, ()))
]


@pytest.fixture(autouse=True)
def eager():
    """Names never reach a kernel, so none is compiled for these thousands of calls."""
    with rl.lazy.mode("eager"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Arguments(Maker):
    """A sample's arguments. ``rename(number, names)`` says what to call each tensor's dims."""

    def __init__(self, sample, dtype, rename=lambda number, names: names):
        super().__init__(rl, dtype, finish=self._named)
        self.rename, self.tensors, self.labels = rename, [], []
        self.args, self.kwargs = sample(self)

    def size(self, label):
        label = label.split("=")[-1]
        return int(label) if label.isdigit() else SIZES[label.rstrip("0123456789")]

    def _named(self, tensor, labels):
        tensor.names = self.rename(len(self.tensors), labels)
        self.tensors.append(tensor)
        self.labels.append(labels)
        return tensor

    def given_to(self, function, **more):
        rl.manual_seed(0)
        return function(*self.args, **self.kwargs | more)

    def names(self):
        return [each.names for each in self.tensors]


def unnamed(number, names):
    return None


@functools.cache
def dtype_for(name, sample):
    try:
        Arguments(sample, "float32", unnamed).given_to(function_of(rl, name))
    except NotImplementedError:
        return "int64"
    return "float32"


def arguments(name, sample, *rename):
    return Arguments(sample, dtype_for(name, sample), *rename)


def leaves(value):
    if isinstance(value, (tuple, list)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def tensors(value):
    return [each for each in leaves(value) if isinstance(each, rl.Tensor)]


def spelled(value):
    return ", ".join(" ".join(name or "_" for name in each.names) for each in tensors(value))


def assert_same_values(ours, theirs):
    for a, b in zip(leaves(ours), leaves(theirs), strict=True):
        if isinstance(a, rl.Tensor):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            a, b = ((x.float() if x.dtype is rl.bfloat16 else x).numpy() for x in (a, b))
        np.testing.assert_equal(a, b)


def test_no_op_lacks_a_rule():
    assert [name for name, entry in table.OPS.items() if entry.name_rule is None] == []


def test_no_op_lacks_a_sample():
    assert set(SAMPLES) >= set(table.OPS) >= {*OWN_SAMPLES, *EXPECTED, *RESIZING, *UNCOMPARED}


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_names_change_no_value_and_no_input(name, sample):
    function = function_of(rl, name)
    named, plain = arguments(name, sample), arguments(name, sample, unnamed)
    before = named.names()
    assert_same_values(named.given_to(function), plain.given_to(function))
    assert_same_values(named.tensors, plain.tensors)
    assert named.names() == before


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_each_name_is_on_its_dim(name, sample):
    given = arguments(name, sample)
    labels = collections.defaultdict(set)
    for tensor in given.tensors:
        for label, size in zip(tensor.names, tensor.shape):
            labels[size].add(label)
    result = given.given_to(function_of(rl, name))
    if name in EXPECTED:
        assert spelled(result) in EXPECTED[name].split(" | ")
    elif name in RESIZING:
        assert {each.names for each in tensors(result)} == {given.labels[0]}
    else:
        for each in tensors(result):
            for label, size in zip(each.names, each.shape):
                assert label in labels.get(size, {None}), f"{spelled(each)} for {each.shape}"


def other_forms(name):
    """Yield each other way to call an op, as a function of its arguments."""
    entry = table.OPS[name]
    if getattr(rl.Tensor, name, None) is entry.function:
        yield lambda given: given.given_to(lambda x, *rest, **more: getattr(x, name)(*rest, **more))
    for owner in (rl.Tensor, rl, rl.nn.functional):
        if name + "_" not in table.OPS and hasattr(owner, name + "_"):
            yield functools.partial(Arguments.given_to, function=getattr(owner, name + "_"))
    if not name.endswith("_") and ("." in name or name in table.functions):
        yield functools.partial(with_out, entry.function, False)
        yield functools.partial(with_out, entry.function, True)


def with_out(function, is_named, given):
    results = leaves(given.given_to(function))
    outs = [rl.empty_like(x) if is_named else x.new_empty(0) for x in results]
    given.given_to(function, out=outs if len(outs) > 1 else outs[0])
    return outs


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_all_forms_give_the_same_names(name, sample):
    expected = spelled(arguments(name, sample).given_to(function_of(rl, name)))
    for form in other_forms(name):
        try:
            plain = form(arguments(name, sample, unnamed))
        except (RuntimeError, TypeError, AttributeError):
            continue  # The result does not fit in place, or is nothing that ``out`` could hold.
        named = form(arguments(name, sample))
        assert spelled(named) == expected
        assert_same_values(named, plain)


class OnMeta(Arguments):
    def _named(self, tensor, labels):
        return super()._named(tensor.to("meta"), labels)


class WithHistory(Arguments):
    def _named(self, tensor, labels):
        tensor = tensor.requires_grad_().clone() if tensor.is_floating_point() else tensor
        return super()._named(tensor, labels)


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_names_are_the_same_on_meta_and_under_autograd(name, sample):
    function, dtype = function_of(rl, name), dtype_for(name, sample)
    expected = spelled(arguments(name, sample).given_to(function))
    for kind in (OnMeta, WithHistory):
        try:
            kind(sample, dtype, unnamed).given_to(function)
        except RuntimeError:
            continue  # The op needs data, or refuses autograd, with names or without.
        assert spelled(kind(sample, dtype).given_to(function)) == expected


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_a_clash_raises_and_changes_nothing(name, sample):
    labels = arguments(name, sample).labels
    uses = collections.Counter(label for each in labels for label in each if label)
    accepted = set()
    for number, label in [(at, x) for at, each in enumerate(labels) for x in each if uses[x] > 1]:

        def rename(at, names, wrong=(number, label)):
            return tuple("wrong" if (at, each) == wrong else each for each in names)

        given, untouched = arguments(name, sample, rename), arguments(name, sample, rename)
        try:
            given.given_to(function_of(rl, name))
        except RuntimeError as error:
            assert "'wrong'" in str(error)
            assert given.names() == untouched.names()
            assert_same_values(given.tensors, untouched.tensors)
        else:
            accepted.add(label)
    uncompared = UNCOMPARED.get(name, "").split()
    assert accepted == {label for label in uncompared if uses[label] > 1}


def as_names(dims, names):
    if isinstance(dims, (tuple, list)):
        return [as_names(each, names) for each in dims]
    return names[dims] or dims if type(dims) is int else dims


def dim_parameters(name):
    known = "dim dims dim0 dim1 dim2 dimension axis axis0 axis1 start_dim end_dim order"
    known += " source destination" * (name == "movedim")
    parameters = inspect.signature(table.OPS[name].body).parameters
    # These count in the result's dims, or hold counts, or a list for each operand.
    is_special = name in ("unsqueeze", "stack", "diag_embed", "tile", "tensordot")
    return [] if is_special else sorted(set(known.split()) & set(parameters))


@pytest.mark.parametrize(("name", "sample"), [x for x in CASES if dim_parameters(x.values[0])])
def test_a_dim_by_name_is_its_position(name, sample):
    function, given = function_of(rl, name), arguments(name, sample)
    expected = arguments(name, sample).given_to(function)
    bound = inspect.signature(table.OPS[name].body).bind(*given.args, **given.kwargs)
    bound.apply_defaults()
    names = tensors(bound.args)[0].names
    for parameter in dim_parameters(name):
        bound.arguments[parameter] = as_names(bound.arguments[parameter], names)
    given.args, given.kwargs = bound.args, bound.kwargs
    result = given.given_to(function)
    assert spelled(result) == spelled(expected)
    assert_same_values(result, expected)


FACTORIES = [
    each
    for each in CASES
    if FAMILY_OF[name := each.values[0]] == "Factories" or (name[:4] == "rand" and name[-1] != "_")
]


@pytest.mark.parametrize(("name", "sample"), FACTORIES)
def test_every_factory_takes_names(name, sample):
    function = function_of(rl, name)
    plain = arguments(name, sample, unnamed).given_to(function)
    names = ("A", "B", "C")[: plain.ndim]
    named = arguments(name, sample, unnamed).given_to(function, names=names)
    assert named.names == names
    assert_same_values(named, plain)
