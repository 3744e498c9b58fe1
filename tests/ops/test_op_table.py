"""Every op, compiled, on large inputs with awkward strides: its values, and what falls back.

Each op runs in float32, one half type and one integer type. With RUSHLIGHT_TEST_ALL_DTYPES=1 it
runs in all of them, and in float64.
"""

import os
import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from counting import counted, fallbacks
from samples import FAMILY_OF, SAMPLES, Maker, function_of
from samples.fallbacks import ALWAYS, SOMETIMES

import rushlight as rl
from rushlight._ops import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

ROOT = Path(__file__).parents[2]
HALVES, INTEGERS = ("bfloat16", "float16"), ("int8", "int32", "int64")
REFUSALS = (RuntimeError, TypeError, ValueError)

# By the result's dtype. The half types get two units in the last place.
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-5, "float64": 1e-10}
TOLERANCES |= {"complex64": 1e-5, "complex128": 1e-10}
EXACT = {"Views", "Copies", "Queries and settings"}
ELEMENTWISE = {"Pointwise", "Activations", "Lists of tensors", "Factories", "Random"}
SOLVING = {"Linear algebra"}

DRAWING = {name for name, family in FAMILY_OF.items() if family == "Random"}
DRAWING |= {"svd_lowrank", "pca_lowrank"}
# PyTorch has only 6 to 9 correct digits of these, so it is no oracle for them in float64.
COARSE = {"polygamma_", "special.airy_ai"}
COARSE |= {f"special.bessel_{kind}" for kind in ("j0", "j1", "y0", "y1")}
ON_THE_HOST = {"asarray", "from_numpy", "frombuffer"}  # They share an array's memory.
UNINITIALIZED = {name for name in SAMPLES if "empty" in name}


def _picked(args, result):
    """Any of several equal elements may be chosen, so look at the element and not its index."""
    indices = result.indices.reshape(len(args[0]), -1)
    return result.values, args[0].gather(1, indices)


def _ordered(values):
    return values.real.sort().values, values.imag.sort().values


def _product(left, scales, right):
    count = scales.shape[-1]
    return left[..., :count] * scales.unsqueeze(-2) @ right[..., :count, :]


# Where several results are right, what they all have in common.
INVARIANTS = {
    **dict.fromkeys(("topk", "kthvalue", "median", "nanmedian", "mode"), _picked),
    "linalg.eigh": lambda _, r: (r[0], _product(r[1], r[0], r[1].mT)),
    "linalg.eigvals": lambda _, r: _ordered(r),
    "linalg.eig": lambda _, r: (*_ordered(r[0]), _product(r[1], r[0], r[1].inverse())),
    "linalg.svd": lambda _, r: (r[1], _product(*r)),
    "svd": lambda _, r: (r[1], _product(r[0], r[1], r[2].mT)),
}


def dtypes_for(name):
    if os.environ.get("RUSHLIGHT_TEST_ALL_DTYPES"):
        return ("float32", "float64", *HALVES, *INTEGERS)
    turn = zlib.crc32(name.encode())
    return ("float32", HALVES[turn % len(HALVES)], INTEGERS[turn % len(INTEGERS)])


def mapped(function, value):
    if isinstance(value, dict):
        return {key: mapped(function, each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(function, each) for each in value)
    return function(value)


def leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def arguments(library, sample, dtype, special=False):
    with rl.lazy.mode("eager"):
        return sample(Maker(library, dtype, large=True, strided=True, special=special))


def outcome(library, name, args, result):
    """The results, and then the tensor arguments, which an op may have written to."""
    with rl.lazy.mode("eager"):
        if name in INVARIANTS:
            result = INVARIANTS[name](args, result)
        return leaves(result) + [each for each in leaves(args) if library.is_tensor(each)]


def on_torch(name, sample, dtype, convert=lambda value: value):
    args, kwargs = mapped(convert, arguments(torch, sample, dtype))
    return outcome(torch, name, args, function_of(torch, name)(*args, **kwargs))


def in_float64(value):
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


def on_rushlight(mode, name, sample, dtype, special=False, device="cpu"):
    """Return the outcome, and the counters of the fallbacks that it took."""
    with rl.device(device):
        args, kwargs = arguments(rl, sample, dtype, special)
    rl.manual_seed(0)
    # With tensors to follow, an op must find its device without the default's help.
    is_factory = not any(map(rl.is_tensor, leaves([args, list(kwargs.values())])))
    with rl.device(device if is_factory else "cpu"), rl.lazy.mode(mode), counted() as counts:
        result = function_of(rl, name)(*args, **kwargs)
    if name not in ON_THE_HOST:
        assert {x.device.type for x in leaves(result) if rl.is_tensor(x)} <= {device}
    return outcome(rl, name, args, result), fallbacks(counts)


def unless_refused(run, *args):
    try:
        return run(*args)
    except REFUSALS:
        return None


def describe(value):
    if hasattr(value, "dtype"):
        return str(value.dtype).removeprefix("torch."), tuple(value.shape)
    return str(value)


def as_array(tensor):
    with rl.lazy.mode("eager"):
        if tensor.is_floating_point():
            tensor = tensor.double()
        return tensor.resolve_conj().cpu().numpy()


def errors(name, ours, theirs):
    """Return where the elements of ``ours`` are too far from those of ``theirs``."""
    got, wanted, family = as_array(ours), as_array(theirs), FAMILY_OF[name]
    tolerance = 0 if family in EXACT else TOLERANCES.get(describe(ours)[0], 0)
    if not tolerance:
        return (got != wanted) & ((got == got) | (wanted == wanted))
    # The inputs are near 1. The error of a sum follows its terms, even where they cancel.
    finite = np.abs(wanted[np.isfinite(wanted)]).astype(np.float64)
    scale = 1 if family in ELEMENTWISE or not finite.size else np.sqrt(np.mean(finite**2))
    tolerance *= 10 if family in SOLVING else 1
    return ~np.isclose(got, wanted, tolerance, tolerance * scale, equal_nan=True)


def assert_alike(ours, theirs, case):
    assert [describe(each) for each in ours] == [describe(each) for each in theirs], case


def assert_close(name, ours, theirs, case, exact=lambda: None):
    """Where PyTorch's own rounding is in the way, its float64 result from ``exact`` decides."""
    assert_alike(ours, theirs, case)
    for at, (mine, other) in enumerate(zip(ours, theirs)):
        if name in UNINITIALIZED or not rl.is_tensor(mine):
            continue
        wrong = errors(name, mine, other)
        if wrong.any() and mine.is_floating_point() and (precise := exact()):
            wrong &= errors(name, mine, precise[at])
        assert not wrong.any(), (
            f"{case}: {wrong.sum()} of {wrong.size} elements of output {at} differ: "
            f"{as_array(mine)[wrong][:4]} for {as_array(other)[wrong][:4]}"
        )


def check(name, sample, dtype, case, falls_back, device="cpu"):
    """Return whether PyTorch takes this dtype."""
    expected = unless_refused(on_torch, name, sample, dtype)
    if expected and describe(expected[0])[0] == "complex32":  # No tensor here has that dtype.
        with pytest.raises(RuntimeError, match="float16"):
            on_rushlight("compiled", name, sample, dtype, False, device)
        return True
    eager = None
    if expected is None or name in DRAWING or (name in COARSE and dtype == "float64"):
        eager = unless_refused(on_rushlight, "eager", name, sample, dtype, False, device)
        if expected is None and eager is None:
            return False
    actual, counters = on_rushlight("compiled", name, sample, dtype, False, device)
    if eager:
        assert_alike(actual, expected or eager[0], case)
        assert_close(name, actual, eager[0], f"{case}, against eager mode")
    else:
        exact = lambda: unless_refused(on_torch, name, sample, dtype, in_float64)  # noqa: E731
        assert_close(name, actual, expected, case, exact)
    assert bool(counters) == falls_back, f"{case}: the fallbacks were {counters}"
    return expected is not None


def test_every_op_has_a_sample_and_every_sample_an_op():
    assert set(SAMPLES) == set(table.OPS)
    assert set(ALWAYS) | set(SOMETIMES) <= set(table.OPS)


@pytest.mark.parametrize("name", SAMPLES)
def test_compiled_op_agrees_with_pytorch(name):
    check_every_sample(name, "cpu")


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "get_device"])
@pytest.mark.slow
def test_op_on_a_gpu_agrees_with_pytorch(name, gpu):
    check_every_sample(name, gpu)


def check_every_sample(name, device):
    cases = [(sample, name in ALWAYS) for sample in SAMPLES[name]]
    cases += [(SOMETIMES[name][2], True)] if name in SOMETIMES else []
    for at, (sample, falls_back) in enumerate(cases):
        taken = [
            check(name, sample, dtype, f"sample {at} in {dtype}", falls_back, device)
            for dtype in dtypes_for(name)
        ]
        if not any(taken):
            on_torch(name, sample, "float32")  # The sample is wrong, and this raises to say how.


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, family in FAMILY_OF.items()
        if family in ("Pointwise", "Activations", "Reductions and scans") and name not in ALWAYS
    ],
)
def test_compiled_op_treats_special_values_and_strides_as_eager_mode_does(name):
    for at, sample in enumerate(SAMPLES[name]):
        for dtype in dtypes_for(name):
            if eager := unless_refused(on_rushlight, "eager", name, sample, dtype, True):
                actual, _ = on_rushlight("compiled", name, sample, dtype, True)
                assert_close(name, actual, eager[0], f"sample {at} in {dtype}")
                for mine, other in zip(actual, eager[0]):
                    assert not rl.is_tensor(mine) or mine.stride() == other.stride()


def test_compiled_indexing_agrees_with_pytorch(compiled):
    def index(library):
        t = Maker(library, large=True, strided=True)
        x, rows, columns = t("N C"), t.index("N", below="N"), t.index("N K", below="C")
        return [x[rows], x[rows[:, None], columns]]

    assert_close("clone", index(rl), index(torch), "indexing")


def test_small_samples_are_valid_and_their_labels_fit_as_names():
    def finish(tensor, names):
        named = [each for each in names if each]
        assert len(names) == tensor.ndim and len(set(named)) == len(named)
        return tensor

    for name, samples in SAMPLES.items():
        for sample in samples:
            problems = []
            for dtype in ("float64", "int64"):
                args, kwargs = sample(Maker(torch, dtype, finish=finish))
                try:
                    function_of(torch, name)(*args, **kwargs)
                except REFUSALS as error:
                    problems.append(error)
            assert len(problems) < 2, f"{name}: {problems[0]}"


def test_the_page_of_ops_is_up_to_date():
    page = runpy.run_path(str(ROOT / "scripts/ops_page.py"))["page"]()
    assert (ROOT / "docs/ops.md").read_text() == page, "run scripts/ops-page"
