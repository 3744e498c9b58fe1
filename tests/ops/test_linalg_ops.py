"""Factorizations and solvers. Vectors with an arbitrary phase are compared through products."""

import math
import sys

import pytest
import torch
from line_parity import agrees, evaluate, refuses, works_on_meta

import rushlight as rl

SHAPES = ["2, 4, 4", "5, 3", "2, 3, 5"]
SMOOTH = [
    *(f"linalg.{name}(x(2, 4, 4))" for name in ("inv", "inv_ex", "det", "slogdet", "matrix_exp")),
    *(
        f"linalg.{name}(x({shape}))"
        for name in ("qr", "lu", "lu_factor", "pinv")
        for shape in SHAPES
    ),
    *(f"linalg.svdvals(x({shape}))" for shape in SHAPES),
    *(f"(lambda U, S, Vh: (U @ Vh, U.abs(), S))(*linalg.svd(x({s}), False))" for s in SHAPES),
    *(f"linalg.lstsq(x({shape}), x({shape})[..., :2]).solution" for shape in SHAPES),
    *(f"linalg.cond(x(2, 3, 3), {p})" for p in (None, -2, "'nuc'")),
    *(f"linalg.matrix_power(x(2, 3, 3), {n})" for n in (1, 2, 5, -1, -6)),
    *(f"linalg.cholesky(definite(2, 5), upper={upper})" for upper in (False, True)),
    *(f"x(3, 4, 2).cholesky_solve(definite(4).cholesky({u}), {u})" for u in (False, True)),
    *(f"definite(2, 4).cholesky({u}).cholesky_inverse({u})" for u in (False, True)),
    *(
        f"linalg.solve_triangular(x(1, 5, 5), x(3, 5, 5), upper={a}, left={b}, unitriangular={c})"
        for a, b, c in [(True, True, False), (False, True, True), (False, False, False)]
    ),
    *(
        f"linalg.lu_solve(*linalg.lu_factor(x(4, 4)), x(2, 4, 4), left={left}, adjoint={adjoint})"
        for left in (False, True)
        for adjoint in (False, True)
    ),
    *(f"x(4, 3).ormqr(x(3), x(4, 4), {a}, {b})" for a, b in [(True, False), (False, True)]),
    "linalg.solve(x(2, 4, 4), x(2, 4))",
    "linalg.solve(x(2, 4, 4), x(4))",
    "linalg.solve_ex(x(2, 1, 4, 4), x(3, 2, 4), left=False)",
    "linalg.eigh(definite(2, 4)).eigenvectors.abs()",
    "linalg.eigvalsh(x(2, 4, 4), 'U')",
    "(lambda L, V: (V * L.exp().unsqueeze(-2)) @ V.mH)(*linalg.eig(x(2, 4, 4)))",
    "linalg.eigvals(x(2, 4, 4)).exp().sum(-1)",
    "linalg.pinv(x(5, 2) @ x(2, 4), atol=1e-8)",
    "linalg.pinv(definite(3), hermitian=True)",
    "linalg.lstsq(x(2, 5, 3), x(2, 5), driver='gels').solution",
    "linalg.householder_product(x(2, 5, 3), x(2, 2))",
    "linalg.tensorinv(x(2, 3, 6)), linalg.tensorsolve(x(2, 6, 3), x(6), (0, 2))",
    "linalg.multi_dot([x(3), x(3, 9), x(9, 2), x(2, 7), x(7)])",
    "linalg.vecdot(x(2, 3), x(3)), linalg.cross(x(1, 3), x(2, 3)), linalg.vander(x(2, 3), N=4)",
    "definite(2, 3).logdet(), x(3, 3).inverse(), x(3, 4).norm('nuc')",
    "x(3, 2).triangular_solve(x(3, 3), False, True).solution",
    "(lambda U, S, V: U @ V.mH)(*x(4, 3).svd())",
]
EMPTY = [
    f"linalg.{call}".replace("A", f"x({shape})")
    for call in ["inv(A)", "slogdet(A)", "cholesky_ex(A)", "eigh(A)", "eig(A)", "solve(A, A)"]
    for shape in ("0, 3, 3", "2, 0, 0")
] + [
    f"linalg.{call}".replace("A", f"x({shape})")
    for call in ["svd(A)", "qr(A, 'complete')", "lu(A)", "pinv(A)", "matrix_rank(A)", "lstsq(A,A)"]
    for shape in ("0, 3, 2", "2, 3, 0", "2, 0, 3")
]
VALUES = [
    "x(4, 3).detach().geqrf()",
    "linalg.cond(x(2, 3, 3), 1), linalg.cond(x(3, 3) * 0, 'fro')",
    "linalg.qr(x(4, 3), 'r').R, linalg.qr(x(4, 3), 'complete').Q",
    "linalg.lstsq(x(1, 5, 3), x(2, 5, 2), driver='gelsd')",
    "linalg.lstsq(x(5, 1) * x(3), x(5, 2), 1e-4, driver='gelss')[:3]",
    "linalg.matrix_rank(x(2, 5, 2) @ x(2, 4), atol=1e-3)",
    "linalg.matrix_rank(x(2, 4, 4), rtol=lib.tensor([0.1, 0.6]), hermitian=True)",
    "linalg.ldl_factor_ex(x(2, 5, 5))",
    "linalg.ldl_solve(*linalg.ldl_factor(definite(4), hermitian=True), x(2, 4, 3), hermitian=True)",
    "linalg.matrix_power(x(2, 3, 3), 0)",
]
REFUSED = [
    "linalg.inv(x(2, 3))",
    "linalg.inv(x(3))",
    "linalg.det(x(2, 2).long())",
    "linalg.svd(x(2, 2).half())",
    "linalg.solve(x(2, 2), x(3))",
    "linalg.solve(x(2, 2), x(2).float())",
    "linalg.solve(x(2, 2), x(2), left=False)",
    "linalg.eigh(x(2, 2), 'X')",
    "linalg.eig(x(2, 2) * nan)",
    "linalg.qr(x(2, 2), 'full')",
    "linalg.qr(x(3, 2), 'complete').R.sum().backward()",
    "linalg.qr(x(3, 2), 'r').R.sum().backward()",
    "x(3, 2).geqrf().tau.sum().backward()",
    "linalg.lu(x(2, 2), pivot=False)",
    "linalg.lu_solve(x(2, 2), lib.tensor([1, 3]).int(), x(2, 2))",
    "linalg.lstsq(x(3, 2), x(4, 2))",
    "linalg.multi_dot([x(2, 3), x(2, 3)])",
    "linalg.cond(x(2, 3), 1)",
    "linalg.eigh(definite(3) + 1j * x(3, 3)).eigenvectors.imag.sum().backward()",
]


@pytest.fixture
def eager():
    with rl.lazy.mode("eager"):
        yield


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("line", SMOOTH)
def test_values_and_two_derivatives(line, dtype):
    agrees(line, dtype, order=2, tolerance=1e-6)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("line", VALUES + EMPTY)
def test_values(line, dtype):
    agrees(line, dtype, tolerance=2e-4)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    "line",
    [
        "linalg.cholesky(definite(70))",
        "linalg.solve(definite(70), x(140, 3)[::2])",
        "linalg.qr(x(70, 90).T)",
        "linalg.svdvals(x(70, 90) * 2)",
    ],
)
def test_large_pending_operands(line):
    agrees(line, order=1, tolerance=1e-7)


@pytest.mark.parametrize("line", [each for each in SMOOTH if "'gels'" not in each])
def test_the_meta_device(line):
    works_on_meta(line)


@pytest.mark.parametrize("line", REFUSED)
def test_bad_arguments_raise(line):
    refuses(line)


@pytest.mark.parametrize(
    "line",
    [
        "linalg.svdvals(x(1, 1) * lib.eye(4, 3))",
        "linalg.eigvalsh(x(1, 1) * lib.eye(3))",
        "linalg.svdvals(x(4, 1) * lib.tensor([1.0, 0, 0]))[0]",
    ],
)
def test_repeated_and_zero_values_have_finite_gradients(line):
    agrees(line, order=1)


def test_the_gradient_of_a_zero_determinant_is_the_cofactors():
    matrices = rl.tensor([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]], requires_grad=True)
    matrices.det().sum().backward()
    expected = rl.tensor([[[4.0, -2], [-2, 1]], [[4, -3], [-2, 1]]])
    rl.testing.assert_close(matrices.grad, expected)


@pytest.mark.parametrize("name", ["inv", "cholesky", "lu_factor"])
def test_a_failure_names_its_matrix_and_the_ex_form_reports_it(name):
    data = [[[2.0, 0, 0], [0, 1, 0], [0, 0, 1]], [[1, 1, 0], [1, 1, 0], [0, 0, 1]]]
    with pytest.raises(rl.linalg.LinAlgError, match="batch element 1"):
        getattr(rl.linalg, name)(rl.tensor(data))
    ours, theirs = (getattr(lib.linalg, name + "_ex")(lib.tensor(data)) for lib in (rl, torch))
    assert ours.info.tolist() == theirs.info.tolist() == [0, 2]
    assert rl.allclose(ours[0][0], rl.tensor(theirs[0][0].tolist()))


@pytest.mark.parametrize("name", ["inv", "det", "matrix_exp"])
def test_a_nan_spoils_its_own_matrix_and_no_other(name):
    batch = rl.randn(2, 3, 3, generator=rl.Generator().manual_seed(0))
    batch[0, 0, 0] = math.nan
    result = getattr(rl.linalg, name)(batch)
    assert result[0].isnan().all() and result[1].isfinite().all()


def test_eigenvalues_do_not_hide_a_nan():
    assert rl.linalg.eigvalsh(rl.tensor([[math.nan, 0], [0, 1]])).isnan().any()


def test_infinities_give_nan_singular_values():
    agrees("linalg.svdvals(x(3, 3).detach() + lib.tensor([inf, 0, 0]).diag())")


def test_bad_ldl_pivots_never_reach_lapack():
    for pivots in ([1, 9], [1, -2], [0, 1]):
        with pytest.raises(RuntimeError, match="pivot"):
            rl.linalg.ldl_solve(rl.eye(2), rl.tensor(pivots), rl.eye(2))


def test_factors_are_independent_and_laid_out_as_pytorchs():
    ours, theirs = (evaluate(lib, "linalg.svd(x(2, 4, 3).detach())")[0] for lib in (rl, torch))
    assert [each.stride() for each in ours] == [each.stride() for each in theirs]
    before = ours[2].tolist()
    ours[0].zero_()
    assert ours[2].tolist() == before
    assert type(rl.linalg.svd(rl.eye(2))) is rl.return_types.linalg_svd


@pytest.mark.usefixtures("compiled")
def test_a_factorization_is_one_counted_fallback():
    rl.linalg.svd(rl.eye(3) * 2)
    counted = [name for name in rl.lazy.metrics.counter_names() if name.startswith("aten::")]
    assert counted == ["aten::linalg_svd"]
    assert rl.lazy.metrics.counter_value("aten::linalg_svd") == 1


def test_without_scipy_the_common_routines_work_and_the_rest_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    matrix = rl.eye(3, requires_grad=True)
    (matrix.cholesky() + matrix.qr().R + matrix.inverse()).sum().backward()
    assert matrix.grad.isfinite().all()
    with pytest.raises(ImportError, match=r"rushlight\[scipy\]"):
        rl.linalg.lu(matrix)


@pytest.mark.parametrize(
    "call", ["svd_lowrank(x(9, 7), 3", "svd_lowrank(x(2, 7, 9), 3", "pca_lowrank(x(9, 7), 3"]
)
def test_low_rank_factors_follow_the_seed(call):
    product = "lambda U, S, V: (U * S.unsqueeze(-2)) @ V.mT"
    agrees(f"({product})(*(lib.manual_seed(0) and lib.{call}, niter=1)))", order=1)


@pytest.mark.parametrize("shape", [(5, 5), (7, 3), (3, 2, 4), (0, 3)])
def test_orthogonal_initialization_follows_the_seed(shape):
    agrees(f"lib.manual_seed(0) and lib.nn.init.orthogonal_(x{shape}, 2)")
