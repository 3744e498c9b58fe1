import math
import sys

import numpy as np
import pytest
import scipy.special
import torch
from counting import counted, fallbacks
from differential import check_line, check_line_raises
from nn_parity import agree

import rushlight as rl

FLOATS = [np.float32, np.float64]
LOWERED = """digamma entr erfcx erfinv gammaln i0 i0e i1 i1e log_ndtr logit ndtr ndtri sinc
    modified_bessel_i0 modified_bessel_i1 spherical_bessel_j0""".split()  # noqa: SIM905
RARE = """airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1
    scaled_modified_bessel_k0 scaled_modified_bessel_k1""".split()  # noqa: SIM905
POLYNOMIALS = [name for name in torch.special.__all__ if "polynomial" in name]
POINTS = "x = tensor([-3, -2.5, -1, -0.0, 0, 0.3, 0.5, 1, 2, 30, nan], dtype=lib.float64)"


def grid(dtype, low, high):
    """Numbers of every size, and many more where series meet, from ``low`` to ``high``."""
    limits = np.finfo(dtype)
    sizes = np.geomspace(float(limits.tiny), float(limits.max) / 2, 2001)
    near_one = 1 - np.geomspace(limits.eps, 1, 500)
    parts = [sizes, near_one, np.linspace(0, 1, 1001), np.linspace(0, 40, 4001)]
    x = np.concatenate([*parts, *(-each for each in parts)]).astype(dtype).astype(np.float64)
    return x[(x >= low) & (x <= high)].astype(dtype)


def assert_accurate(function, reference, x, ulps, absolute=0):
    """``ulps`` may depend on the element. Results too small to be normal are not compared."""
    limits, got = np.finfo(x.dtype), function(rl.tensor(x)).numpy()
    with np.errstate(all="ignore"):
        wanted = reference(x.astype(np.float64)).astype(x.dtype)
        allowed = limits.eps * (ulps * np.abs(wanted) + absolute) + limits.tiny
        close = np.isfinite(wanted) & (np.abs(got - wanted) <= allowed)
    wrong = ~(close | (got == wanted) | (np.isnan(got) & np.isnan(wanted)))
    assert not wrong.any(), (x[wrong], got[wrong], wanted[wrong])


def test_every_name_is_there():
    assert rl.special.__all__ == sorted(torch.special.__all__)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "low", "high", "ulps"),
    [
        ("digamma", 0, np.inf, 6),
        ("erfinv", -2, 2, 5),
        ("ndtri", -1, 2, 6),
        ("erfcx", -2, np.inf, 8),
        ("entr", -np.inf, np.inf, 5),
        ("i0", -700, 700, 16),
        ("i1", -700, 700, 16),
        ("i0e", -np.inf, np.inf, 16),
        ("i1e", -np.inf, np.inf, 16),
        ("log_ndtr", -np.inf, 1, 8),
        ("ndtr", -1, np.inf, 5),
    ],
)
def test_relative_error_is_a_few_ulps(name, low, high, ulps, dtype):
    ours, reference = getattr(rl.special, name), getattr(scipy.special, name)
    assert_accurate(ours, reference, grid(dtype, low, high), ulps)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
def test_gaussian_tails_lose_only_what_rounding_the_input_would(dtype):
    x = grid(dtype, -37, 37)
    for name in ("ndtr", "log_ndtr", "erfcx"):
        assert_accurate(getattr(rl.special, name), getattr(scipy.special, name), x, 8 + 2 * x * x)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
def test_absolute_error_is_small_near_the_other_roots(dtype):
    def digamma(x):  # SciPy's own reflection loses digits beside the poles.
        return scipy.special.digamma(x + 41) - [math.fsum(1 / (y + np.arange(41))) for y in x]

    x = grid(dtype, -40, 0)
    assert_accurate(rl.digamma, digamma, x[x % 1 != 0], 8, absolute=32)
    assert_accurate(rl.lgamma, scipy.special.gammaln, grid(dtype, -40, np.inf), 8, absolute=16)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_polygamma_on_both_sides_of_zero(n, dtype):
    x = grid(dtype, -40, 1e20)
    x = x[(x > 0) | (x % 1 != 0)]
    x = x[(x > 0) | (np.abs(x % 1 - 0.5) > 0.1)]  # Even orders have their roots there.
    assert_accurate(lambda x: x.polygamma(n), lambda x: scipy.special.polygamma(n, x), x, 8 * n + 8)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
def test_zeta(dtype):
    q = grid(dtype, 1e-3, 1e6)
    for s in (1.0625, 2.5, 7, 33):
        assert_accurate(
            lambda q, s=s: rl.special.zeta(s, q),
            lambda q, s=s: scipy.special.zeta(s, q),
            q,
            8 + 2 * s,
        )


@pytest.mark.usefixtures("every_mode")
def test_limits_where_pytorch_overflows():
    special, inf = rl.special, np.inf
    ends = rl.tensor([-inf, inf])
    assert (special.i0(ends).tolist(), special.i1(ends).tolist()) == ([inf, inf], [-inf, inf])
    assert special.i0(rl.tensor(91.0)).item() == pytest.approx(scipy.special.i0(91.0), rel=1e-6)
    assert rl.tensor([-2.0, 0.0, inf]).polygamma(1).tolist() == [inf, inf, 0]
    assert rl.tensor([-2.0, 0.0, inf]).polygamma(2).tolist() == [-inf, -inf, 0]
    wanted = scipy.special.polygamma(40, 20.0)
    assert rl.tensor(20.0).polygamma(40).item() == pytest.approx(wanted, rel=2e-5)
    smallest = rl.tensor(5e-324, dtype=rl.float64)
    assert special.ndtri(smallest).item() == pytest.approx(scipy.special.ndtri(5e-324), rel=1e-15)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", LOWERED + RARE)
def test_poles_and_zeros_are_pytorchs(name):
    infinities = "" if "i0" in name or "i1" in name or "airy" in name else "-inf, inf"
    points = f"{POINTS}; x = lib.cat([x, x.new_tensor([{infinities}])])"
    # PyTorch's Airy and Bessel functions have as few as six digits, even in float64.
    check_line(f"{points}; lib.special.{name}({'x.float()' if name in RARE else 'x'})")


@pytest.mark.parametrize("name", LOWERED + RARE)
def test_promotion_and_meta(name):
    check_line(f"f = lib.special.{name}; f(ints.t()), f(mask), f(scalar), f(empty), f(meta)")


@pytest.mark.parametrize("name", ["digamma", "entr", "erfinv", "gammaln", "i0", "i0e", "i1", "i1e"])
def test_half_precision(name):
    check_line(f"f = lib.special.{name}; f(matrix.half() / 7), f(matrix.bfloat16() / 7)")


ANYWHERE = np.array([-24.3, -5.6, -1.7, -0.3, -0.01, 0.02, 0.4, 1.3, 7.2, 21.5])
INSIDE = np.array([1e-3, 0.1, 0.5, 0.7, 0.999])


@pytest.mark.parametrize(
    ("function", "x"),
    [
        *((f"{name}(x)", ANYWHERE) for name in ("i0", "i0e", "i1", "i1e", "sinc", "ndtr")),
        *((f"{name}(x)", ANYWHERE) for name in ("erfcx", "log_ndtr", "gammaln", "digamma")),
        *((f"{name}(x)", INSIDE) for name in ("erfinv", "ndtri", "entr", "logit")),
        *((each, INSIDE) for each in ("logit(x, 0.2)", "multigammaln(x + 2, 3)", "zeta(2.5, x)")),
        *((each, INSIDE) for each in ("polygamma(2, x)", "xlog1py(x, x * x)", "xlog1py(2, x)")),
        *((f"{name}(x.new_tensor(2.5), x)", INSIDE) for name in ("gammainc", "gammaincc")),
    ],
)
def test_two_derivatives(function, x):
    def program(library):
        leaf = library.tensor(x, requires_grad=True)
        value = eval(function, vars(library.special) | {"x": leaf})
        (slope,) = library.autograd.grad(value.sum(), leaf, create_graph=True)
        return value, slope, library.autograd.grad(slope.sum(), leaf)

    agree(program, 1e-8)  # PyTorch's trigamma has nine digits.


@pytest.mark.parametrize(
    ("name", "wanted"), [("sinc", [0, -(np.pi**2) / 3]), ("i0", [0, 0.5]), ("i1", [0.5, 0])]
)
def test_derivatives_at_and_near_zero(name, wanted):
    x = rl.tensor([0, 1e-20], requires_grad=True)
    (slope,) = rl.autograd.grad(getattr(rl.special, name)(x).sum(), x, create_graph=True)
    (curvature,) = rl.autograd.grad(slope.sum(), x)
    for found in zip(slope.tolist(), curvature.tolist()):
        assert found == pytest.approx(wanted)


def test_log_ndtr_keeps_its_slope_far_out():
    x = rl.tensor([-1e4, -1e15, 50], requires_grad=True)
    rl.special.log_ndtr(x).sum().backward()
    assert x.grad.tolist() == pytest.approx([1e4, 1e15, 0], rel=1e-6)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials(name):
    degrees = "n = tensor([[-1], [-0.5], [0], [1], [2.7], [9], [nan]])"
    check_line(f"{degrees}; lib.special.{name}(tensor([0.3, 1, -1, 0, 2.5]).double(), n)")
    check_line(f"f = lib.special.{name}; f(ints, 3), f(0.5, ints), f(leaf, 2), f(scalar, 2)")


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "line",
    [
        "x = tensor([0, 1, -1, inf]).double(); x[:, None].igamma(x), x[:, None].igammac(x)",
        "lib.special.zeta(tensor([[0.5], [1], [2], [2.5], [3]]), tensor([-2.25, -1, 0, 1.5]))",
        f"{POINTS}; lib.special.xlog1py(x[:, None], x), x.logit(0.2), x.logit(0.7), x.logit(-1.0)",
        "x = matrix + 1; x.polygamma_(2) is x, x, lib.polygamma(0, ints), (2 - x).mvlgamma_(2)",
        "(ints + 2).mvlgamma(3), scalar.mvlgamma(1), meta.mvlgamma(2), meta.igamma(meta)",
        "s = lib.special; s.expit(vector), s.psi(vector), s.round(vector / 3, decimals=1)",
        "s = lib.special; s.softmax(matrix, 0), s.log_softmax(matrix, 1), s.logsumexp(matrix, 1)",
        "(matrix + 0.5).half().polygamma(2), (matrix + 0.5).bfloat16().polygamma(1)",
        "out = lib.zeros(4); lib.special.ndtr(vector, out=out) is out, out",
    ],
)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize(
    "line",
    [
        *("complexes.lgamma()", "lib.special.ndtri(complexes)", "ints.igamma(ints)"),
        *("lib.polygamma(-1, vector)", "lib.polygamma(1.5, vector)", "lib.polygamma(vector, 1)"),
        *("ints.polygamma_(1)", "vector.mvlgamma(0)", "mask.mvlgamma(1)", "vector.igamma(2)"),
        *("leaf.igamma(scalar).sum().backward()", "lib.special.zeta(leaf, 2).sum().backward()"),
    ],
)
def test_error_is_pytorchs(line):
    check_line_raises(line)


def test_an_endless_recurrence_is_refused():
    with pytest.raises(NotImplementedError, match="degree"):
        rl.special.legendre_polynomial_p(rl.zeros(1), 2**40)


@pytest.mark.usefixtures("compiled")
def test_only_rare_functions_fall_back_or_need_scipy(monkeypatch):
    x = rl.full((3,), 0.5)
    with counted() as counts:
        rl.special.bessel_j0(x)
    assert fallbacks(counts) == ["aten::special_bessel_j0"]
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(ImportError, match=r"rushlight\[scipy\]"):
        rl.special.bessel_j0(x)
    with counted() as counts:
        kept = [getattr(rl.special, name)(x) for name in LOWERED] + [x.polygamma(2)]
    assert fallbacks(counts) == []
    assert all(each.isfinite().all() for each in kept)


@pytest.mark.usefixtures("compiled")
def test_a_new_order_compiles_nothing():
    x = rl.full((3,), 0.5)
    x.polygamma(2).tolist()
    with counted() as counts:
        x.polygamma(5).tolist()
    assert not counts["UncachedCompile"]
