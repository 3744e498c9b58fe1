"""Every C++ op gives Python's answers, in every dtype, under the sanitizers."""

import collections
import inspect
import itertools
import math
import warnings

import numpy as np
import pytest
from cpp_builds import evaluate
from samples import FAMILY_OF, SAMPLES, Maker, call, function_of

import rushlight as rl
from rushlight._cpp.headers import ops_in_cpp
from rushlight._cpp.objects import DTYPES
from rushlight._ops import table

SPELLED = dict(zip(DTYPES, "Bool Byte Char Short Int Long Half BFloat16 Float Double".split()))  # noqa: SIM905
TOLERANCES = {rl.float16: 2e-3, rl.bfloat16: 1.6e-2, rl.float32: 1e-5, rl.float64: 1e-10}
OPTIONS = {
    "mse_loss": "MSELoss",
    "l1_loss": "L1Loss",
    "cross_entropy": "CrossEntropy",
    "nn.functional.binary_cross_entropy_with_logits": "BinaryCrossEntropyWithLogits",
    "nn.functional.ctc_loss": "CTCLoss",
    "nn.functional.margin_ranking_loss": "MarginRankingLoss",
    "nn.functional.poisson_nll_loss": "PoissonNLLLoss",
}
SHAPES = [(), (1,), (0,), (3, 0), (1, 1), (1, 9), (9, 1), (2, 3, 1, 5), (1100, 3), (2, 70001)]


def spelled(value, tensors):
    if rl.is_tensor(value):
        tensors.append(value)
        return f"in[{len(tensors) - 1}]"
    if isinstance(value, np.ndarray):
        return spelled(value.tolist(), tensors)
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(spelled(each, tensors) for each in value) + "}"
    if isinstance(value, rl.dtype):
        return f"rl::k{SPELLED[value]}"
    if value is None:
        return "std::nullopt"
    text = f'"{value}"' if isinstance(value, str) else str(value).lower()
    return text.replace("inf", "INFINITY")


def expression(name, args, kwargs, tensors):
    """Keywords follow in their order, or for a loss they are its options."""
    if name not in OPTIONS:
        given = ", ".join(spelled(each, tensors) for each in (*args, *kwargs.values()))
        return f"rl::{name.replace('.', '::')}({given})"
    signature = inspect.signature(table.OPS[name].body)
    given, options = [], f"F::{OPTIONS[name]}FuncOptions()"
    for key, value in signature.bind(*args, **kwargs).arguments.items():
        text = f"rl::k{value.title()}" if key == "reduction" else spelled(value, tensors)
        if signature.parameters[key].default is inspect.Parameter.empty:
            given.append(text)
        else:
            options += f".{key}({text})"
    return f"F::{name.rpartition('.')[2]}({', '.join([*given, options])})"


def table_samples():
    for name, dtype in itertools.product(ops_in_cpp(), DTYPES):
        for sample in SAMPLES[name]:
            # Large ones run on several threads. Those of ``tensor`` would be written as source.
            is_large = dtype is rl.float32 and FAMILY_OF[name] not in ("Factories", "Views")
            for large in {False, is_large}:
                yield name, *sample(Maker(rl, dtype._name, large=large, strided=True))


def extremes():
    for dtype in DTYPES:
        if dtype.is_floating_point:
            values = [rl.finfo(dtype).min, rl.finfo(dtype).max, math.inf, -math.inf, math.nan, -0.0]
        else:
            values = [0, 1] if dtype is rl.bool else [rl.iinfo(dtype).min, rl.iinfo(dtype).max, 0]
        x = rl.tensor(values, dtype=dtype)
        for name in ("isfinite", "isinf", "isnan", "abs", "neg", "sign", "amax", "argmin", "any"):
            yield name, *call(x)
        for name in ("equal", "allclose", "isclose", "maximum", "lt", "add", "mul", "lcm"):
            yield name, *call(x, x)
            yield name, *call(x, x.flip(0))


def promotions():
    for first, second in itertools.product(DTYPES, repeat=2):
        x, y = (Maker(rl, each._name).whole("N C", 1, 9) for each in (first, second))
        for name, other in itertools.product(("add", "div", "lt", "atan2"), (y[0], y[0, 0])):
            yield name, *call(x, other)
        yield "where", *call(x > 4, x, y[0, 0])
        yield "cat", *call([x, y])
        yield "sum", *call(x, 1, True, dtype=second)
    for dtype, number in itertools.product(DTYPES, (True, 3, -2, 0.1)):
        x = Maker(rl, dtype._name).whole("N C", 1, 9)
        for name in ("mul", "eq", "remainder", "div"):
            yield name, *call(x, number)
        yield "add", *call(x, x, alpha=3)
        yield "clamp", *call(x, None, number)
        yield "full", *call((2,), number)
        yield "full", *call((2,), number * 300, dtype=dtype)
    for dtype in (rl.float16, rl.bfloat16):  # It shows here whether the scalar is rounded first.
        x, scalar = rl.tensor([0.6, 1.2, 6.0], dtype=dtype), rl.tensor(0.6)
        for name in ("fmod", "remainder", "floor_divide"):
            yield name, *call(x, scalar)
            yield name, *call(scalar, x)


def edge_shapes():
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        x = rl.tensor(rng.normal(size=shape))
        for name in ("exp", "sum", "mean", "amax", "var", "norm", "flatten", "squeeze", "t"):
            yield name, *call(x)
        for name, dim in itertools.product(("sum", "argmax", "softmax", "cumsum"), (0, -1, 2)):
            yield name, *call(x, dim)
        yield "reshape", *call(x.transpose(0, -1), (1, -1))
        yield "view", *call(x.transpose(0, -1), (1, -1))
    sizes = (0, 1, 2, 4, 5, 16, 33, 300)
    for rows, depth, columns in rng.choice(sizes, (150, 3)):
        pair = [(rows, depth), (depth, columns)]
        yield "matmul", [rl.tensor(rng.integers(-3, 4, x), dtype=rl.float32) for x in pair], {}
    batches = [(3,), (3, 3), (2, 3, 3), (4, 1, 3, 3), (0, 3, 3)]
    for pair in itertools.product(batches, repeat=2):
        yield "matmul", [rl.tensor(rng.integers(-3, 4, x)) for x in pair], {}


def losses():
    t, functional = Maker(rl, "float32"), "nn.functional."
    labels, weight = t.index("B S", below="E"), t.positive("E")
    repeated = rl.tensor([[1, 1, 2], [3, 3, 3]])
    for reduction in ("none", "mean", "sum"):
        how = {"reduction": reduction}
        yield "mse_loss", *call(t("N C"), t("N C"), **how)
        yield "cross_entropy", *call(t("E"), labels[0, 0], **how)
        yield "cross_entropy", *call(t("B E S"), labels + 1, **how)
        yield "cross_entropy", *call(t("B E S"), t.unit("B E S"), weight, **how)
        smoothed = {"ignore_index": 2, "label_smoothing": 0.2, **how}
        yield "cross_entropy", *call(t("B E S"), labels, weight, **smoothed)
        name = functional + "binary_cross_entropy_with_logits"
        yield name, *call(t("S E", 50), t.unit("S E"), weight, pos_weight=weight, **how)
        name = functional + "poisson_nll_loss"
        yield name, *call(t.positive("E"), t.whole("E", 0, 5), False, True, eps=0.5, **how)
        yield functional + "margin_ranking_loss", *call(t("E"), t("E"), t.signs("E"), **how)
        name, scores = functional + "ctc_loss", t.log_probabilities("S B E")
        for zeroed, steps, lengths in itertools.product((False, True), (0, 4, 7), ([3, 3], [0, 2])):
            sizes = rl.tensor([7, steps]), rl.tensor(lengths)
            yield name, *call(scores, repeated, *sizes, zero_infinity=zeroed, **how)
            yield name, *call(scores, repeated.view(-1)[: sum(lengths)], *sizes, blank=7, **how)


def in_python(name, args, kwargs):
    args = [x.clone() if rl.is_tensor(x) and name.endswith("_") else x for x in args]
    try:
        result = function_of(rl, name)(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        return f"Python raises {error!r}"
    return [rl.as_tensor(x) for x in (result if isinstance(result, tuple) else [result])]


def difference(name, ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        return None if type(ours) is type(theirs) else f"{ours} against {theirs}"[:300]
    kinds = [[(x.dtype, tuple(x.shape)) for x in each] for each in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return f"{kinds[0]} for {kinds[1]}"
    for got, wanted in zip(ours, theirs) if name != "empty" else ():
        is_exact = FAMILY_OF[name] in ("Views", "Copies") or not got.is_floating_point()
        if is_exact:
            wrong = (got != wanted) & ((got == got) | (wanted == wanted))
        else:  # The error of a sum follows its terms, even where they cancel.
            tolerance, finite = TOLERANCES[got.dtype], wanted[wanted.isfinite()].double()
            is_sum = FAMILY_OF[name] not in ("Pointwise", "Activations") and finite.numel()
            scale = finite.abs().mean().item() if is_sum else 1
            wrong = ~rl.isclose(got.double(), wanted.double(), tolerance, tolerance * scale, True)
        if wrong.any():
            return f"{got[wrong][:4].tolist()} for {wanted[wrong][:4].tolist()}"
    return None


GROUPS = (table_samples, extremes, promotions, edge_shapes, losses)


@pytest.fixture(scope="module")
def outcomes(library):
    """One program runs them all, since building it takes longer than they do."""
    cases, expected = [], []
    with rl.lazy.mode("eager"), warnings.catch_warnings(action="ignore"):
        for group in GROUPS:
            for name, args, kwargs in group():
                cases.append((expression(name, args, kwargs, tensors := []), tensors))
                expected.append((group, name, in_python(name, args, kwargs)))
        found = collections.defaultdict(list)
        for case, ours, (group, name, theirs) in zip(cases, evaluate(cases, library), expected):
            given = [f"{x.dtype}{list(x.shape)}" for x in case[1]]
            problem = difference(name, ours, theirs)
            found[group].append(
                (name, isinstance(ours, str), problem and f"{case[0][:99]} {given}: {problem}")
            )
    return found


@pytest.mark.slow
def test_every_op_gives_pythons_answers(outcomes):
    problems = [problem for group in GROUPS for _, _, problem in outcomes[group] if problem]
    assert not problems, "\n".join(problems[:150])
    assert {name for name, threw, _ in outcomes[table_samples] if not threw} == set(ops_in_cpp())
