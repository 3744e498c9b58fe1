"""The corners of the rules, which the op table's samples do not reach."""

import re

import pytest
from named_samples import make, named, parse

import rushlight as rl
from rushlight import linalg

pytestmark = pytest.mark.usefixtures("eager")
ALL = slice(None)


@pytest.fixture
def eager():
    with rl.lazy.mode("eager"):
        yield


def spelled(result):
    results = [result] if isinstance(result, rl.Tensor) else result
    return ", ".join(" ".join(name or "_" for name in each.names) for each in results)


def matrix(spec):
    """Well-conditioned and positive-definite."""
    x = named(spec)
    return x * 0.1 + rl.eye(*x.shape[-2:])


def index(spec):
    return named(spec).mul(0).long()


def mask(spec):
    return named(spec) > -2


@pytest.mark.parametrize(
    ("spec", "shape", "expected"),
    [
        ("N=2 C=3", (2, 1, 3), "N _ C"),
        ("N=2 C=3", (1, 2, 3, 1), "_ N C _"),
        ("N=1 C=3", (1, 3), "N C"),
        ("N=1 C=3", (3,), "_"),
        ("N=1 C=3", (1, 1, 3), "N _ C"),
        ("N=2 C=1", (2,), "_"),
        ("N=2 C=1", (2, 1, 1), "N C _"),
        ("N=2 K=1 C=3", (2, 3), "N _"),
        ("N=1 C=1", (), ""),
        ("N=2 _=2 _=3", (2, 3, 2), "N _ _"),
        ("N=2 C=0 W=3", (2, 0, 5), "N C _"),
        ("N=2 C=0 W=3", (0, 3), "_ _"),
        ("N=0 C=3", (0, 3, 1), "N C _"),
        ("N=0 C=3", (0,), "N"),
    ],
)
def test_reshape_groups(spec, shape, expected):
    x = named(spec)
    assert spelled(x.view(shape)) == spelled(x.reshape(shape)) == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (lambda: (..., None, 0), "N C _"),
        (lambda: (..., 0, ..., 1), "N"),
        (lambda: True, "_ N C W"),
        (lambda: rl.tensor(1), "C W"),
        (lambda: (0, ALL, [1, 2]), "C W"),
        (lambda: ([0], 0, [1]), "_"),
        (lambda: (ALL, [0], [1]), "N _"),
        (lambda: (index("K=2"), ALL, index("J=5 _=1")), "J K C"),
        (lambda: (None, index("K=2"), None, index("_=2")), "K _ _ W"),
        (lambda: (..., index("_=2 _=2")), "N C _ _"),
        (lambda: (ALL, mask("_=3")), "N C W"),
        (lambda: (ALL, mask("C=3 _=4")), "N _"),
        (lambda: {"W": mask("W=4"), "N": 0}, "C W"),
        (lambda: {}, "N C W"),
    ],
)
def test_a_write_must_match_what_a_read_gives(key, expected):
    x = named("N=2 C=3 W=4")
    part = x[key()]
    assert spelled(part) == expected
    x[key()] = part.clone()
    if part.has_names():
        wrong = part.rename(*(name and name + "2" for name in part.names)) + 1
        with pytest.raises(RuntimeError, match="2'"):
            x[key()] = wrong
    assert rl.equal(x, named("N=2 C=3 W=4"))


def test_assignment_gives_no_names():
    x = rl.zeros(2, 3)
    x[:] = named("N=2 C=3")
    x[[0, 1]] = named("N=2 C=3")
    assert not x.has_names()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x.any(()), "N C W"),
        (lambda x: x.sum(()), ""),
        (lambda x: rl.where(x > 0), "_, _, _"),
        (lambda x: rl.var_mean(x, "C", False, True), "N C W, N C W"),
        (lambda x: rl.std_mean(x, dim=("W", 0)), "C, C"),
        (lambda x: x.std("C"), "N W"),
        (lambda x: rl.polygamma(rl.tensor(1), x), "N C W"),
        (lambda x: x.std(False), ""),
        (lambda x: x.sum(axis="C"), "N W"),
        (lambda x: x.quantile(rl.tensor([0.5], names=("Q",)), "C"), "Q N W"),
        (lambda x: x.quantile(rl.tensor([0.5], names=("Q",))), "Q"),
        (lambda x: x.sum_to_size(3, 1), "C W"),
        (lambda x: x.rot90(1, ("W", "N")), "W C N"),
        (lambda x: x.rot90(2), "N C W"),
        (lambda x: x.roll(1), "N C W"),
        (lambda x: x.repeat_interleave(2), "_"),
        (lambda x: x.diag_embed(0, 0, 2), "_ N _ C"),
        (lambda x: x.view(rl.int16), "N C W"),
        (lambda x: x.new_tensor(x), "N C W"),
        (lambda x: x.new_tensor([1], names=("K",)), "K"),
        (lambda x: rl.asarray(x, copy=True), "N C W"),
        (lambda x: rl.normal(0, 1, (2,), names=("K",)), "K"),
        (lambda x: rl.transpose_copy(x, "N", "W"), "W C N"),
        (lambda x: rl.permute_copy(x, dims=("C", "W", "N")), "C W N"),
        (lambda x: rl.select_copy(x, "C", 0), "N W"),
        (lambda x: rl.slice_copy(x, "C", 1), "N C W"),
        (lambda x: x.unique(dim="C", return_inverse=True, return_counts=True), "N C W, C, C"),
        (lambda x: x.unique(return_counts=True), "_, _"),
        (lambda x: x.take_along_dim(index("_=1 K=5 W=4"), "C"), "N K W"),
        (lambda x: rl.kron(x, named("K=2")), "N C _"),
        (lambda x: rl.inner(x, rl.tensor(2.0)), "N C W"),
        (lambda x: rl.tensordot(x, named("W=4 K=5 N=2"), (["N", "W"], ["N", "W"])), "C K"),
        (lambda x: rl.tensordot(x, named("W=4 K=5"), ("W", "W")), "N C K"),
        (lambda x: rl.tensordot(x, named("W=4 K=5"), 1), "N C K"),
        (lambda x: rl.einsum("...w,w", [x, rl.ones(4)]), "N C"),
        (lambda x: rl.einsum(x, [0, 1, 2], [2, 0]), "W N"),
        (lambda x: linalg.vecdot(named("W=4"), x, dim="W"), "N C"),
        (lambda x: rl.masked.sum(x.rename(None), "W", mask=mask("C=3 W=4")), "_ C"),
        (lambda x: rl.trapezoid(x, named("C=3"), dim="C"), "N W"),
        (lambda x: rl.atleast_3d(x[0], x[0, 0]), "C W _, _ W _"),
        (lambda x: rl.dstack([x[0, 0], x[0, 1]]), "_ W _"),
        (lambda x: rl.column_stack([x[0, :, 0], x[0]]), "C W"),
        (lambda x: rl.vstack([x[0, 0], x[0]]), "C W"),
        (lambda x: rl.meshgrid(x[0, 0], x[:, 0, 0], indexing="xy"), "N W, N W"),
        (lambda x: rl.cat([rl.empty(0), x], 1), "N C W"),
        (lambda x: rl.stft(x[0], 2, 1, window=rl.ones(2), return_complex=False), "C _ W _"),
        (lambda x: rl.histogram(x, rl.tensor([0.0, 1.0], names=("E",))), "_, E"),
    ],
)
def test_names_of_results(call, expected):
    assert spelled(call(named("N=2 C=3 W=4"))) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a: linalg.solve(a, named("R=3")), "B C"),
        (lambda a: linalg.solve(a, named("B=2 R=3")), "B C"),
        (lambda a: linalg.solve(a, named("K=4 C=3"), left=False), "B K R"),
        (lambda a: linalg.solve_ex(a[0], named("B=2 R=3 K=4")), "B C K, "),
        (lambda a: linalg.lu_solve(*linalg.lu_factor(a), named("C=3 K=4"), adjoint=True), "B R K"),
        (lambda a: rl.triangular_solve(named("C=3 K=4"), a, transpose=True), "B R K, B R C"),
        (lambda a: linalg.lstsq(a, named("B=2 R=3")), "B C, _, B, _"),
        (lambda a: linalg.lstsq(a, named("B=2 R=3 K=4"), driver="gels"), "B C K, _, _, _"),
        (lambda a: linalg.qr(a, "r"), "_, B _ C"),
        (lambda a: rl.lu_unpack(*linalg.lu_factor(a), unpack_data=False), "B R _, _, _"),
        (lambda a: linalg.cholesky(a, upper=True), "B _ C"),
        (lambda a: linalg.matrix_power(a, -2), "B C R"),
        (lambda a: linalg.matrix_norm(a, dim=("B", "C")), "R"),
        (lambda a: linalg.pinv(a, rtol=named("B=2").abs()), "B C R"),
        (lambda a: linalg.multi_dot([a[0], a[0].t(), a[0]]), "R C"),
        (lambda a: linalg.multi_dot([a[0, 0], a[0]]), "C"),
        (lambda a: linalg.tensorsolve(a[0], named("C=3"), dims=["R"]), "R"),
        (lambda a: rl.ormqr(*rl.geqrf(a), named("B=2 K=4 _=3"), False, True), "B K R"),
    ],
)
def test_names_in_linear_algebra(call, expected):
    assert spelled(call(matrix("B=2 R=3 C=3"))) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.unsqueeze("C"),
        lambda x: rl.stack([x, x], "C"),
        lambda x: x.diag_embed(0, "N", "C"),
        lambda x: x.tile(dims=("N", "C")),
        lambda x: rl.tensordot(x, x.t(), "C"),
    ],
)
def test_a_name_is_refused_where_it_would_mean_something_else(call):
    with pytest.raises(TypeError):
        call(named("N=3 C=3"))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.sum(2), IndexError),
        (lambda x: x.permute(0), RuntimeError),
        (lambda x: x.view(4, -1), RuntimeError),
        (lambda x: x[0, 0, 0], IndexError),
        (lambda x: linalg.inv(x[0]), RuntimeError),
        (lambda x: linalg.cholesky(x[0]), RuntimeError),
        (lambda x: rl.einsum("ijk", x), RuntimeError),
    ],
)
def test_a_mistake_that_is_not_about_names_has_its_usual_error(call, error):
    x, plain = make("N=2 C=3")
    with pytest.raises(error) as usual:
        call(plain)
    with pytest.raises(error, match=re.escape(str(usual.value))):
        call(x)


def test_a_write_gives_names_only_to_a_target_with_none():
    x = named("N=2 C=3")
    assert rl.zeros(2, 3).add_(x).names == rl.exp(x, out=rl.empty(0)).names == ("N", "C")
    for write in (lambda y: y.add_(x), lambda y: y.copy_(x), lambda y: rl.exp(x, out=y)):
        target = named("N=2 _=3", 1)
        with pytest.raises(RuntimeError, match="'C'"):
            write(target)
        assert rl.equal(target, named("N=2 _=3", 1))


def test_a_product_added_in_place_follows_the_rule_for_writes():
    left, right = named("B=2 R=3 K=4"), named("B=2 _=4 C=5")
    assert rl.zeros(3, 5).addmm_(left[0], right[0]).names == ("R", "C")
    assert named("B=2 R=3 C=5").baddbmm_(left, right).names == ("B", "R", "C")
    with pytest.raises(RuntimeError, match="'C'"):
        named("R=3 _=5").addmm_(left[0], right[0])


def test_a_clash_late_in_a_list_changes_no_earlier_tensor():
    targets = [rl.zeros(2), named("N=2")]
    with pytest.raises(RuntimeError, match="'K'"):
        rl._foreach_add_(targets, [named("N=2"), named("K=2")])
    assert rl.equal(targets[0], rl.zeros(2))
    rl._foreach_add_(targets, [named("K=2"), rl.ones(2)])
    assert spelled(targets) == "K, N"


def test_resizing():
    x = named("N=2 C=3")
    for resize in (lambda: x.resize_(3, 2), lambda: rl.exp(named("N=4 C=3"), out=x)):
        with pytest.raises(RuntimeError, match="rename_"):
            resize()
    assert rl.equal(x.resize_(2, 3), named("N=2 C=3"))
    assert rl.empty(1, 1, 1).resize_as_(x).names == ("N", "C")


def test_views_in_place_move_names():
    x = named("N=2 K=1 C=3")
    assert x.squeeze_("K").t_().unsqueeze_(0).transpose_("N", 0).names == parse("N C _")


@pytest.mark.parametrize(
    ("call", "parts"),
    [
        (lambda x: x + x.t(), "add|(N=3, C=3)|(C=3, N=3)|'N'|'C'|align_as"),
        (lambda x: x + named("N=3 _=3")[:, 0], "add|(N=3)|'N'|by_name"),
        (lambda x: x @ x.t(), "matmul|(C=3, N=3)|'N'|rename"),
        (lambda x: rl.addmm(rl.ones(3), x, x.t()), "addmm|(3)|'N' would name two dims"),
        (lambda x: x[:2].view(3, 2), "view|(N=2, C=3)|'N'|'C'|permute|flatten"),
        (lambda x: x.flatten(["C", "N"], "F"), "flatten|(N=3, C=3)|'C'|'N'|align_to"),
        (lambda x: x.sum("c"), "sum|(N=3, C=3)|'c'|did you mean 'C'?"),
        (lambda x: x.rename(None).sum("C"), "sum|(3, 3)|'C'|rename"),
        (lambda x: linalg.vecdot(*[x.rename(None)] * 2, dim="C"), "vecdot|(3, 3)|'C'|rename"),
        (lambda x: x[{"n": 0}], "index|(N=3, C=3)|did you mean 'N'?"),
        (lambda x: x[mask("C=3")], "index|(N=3, C=3)|(C=3)|'N'|'C'"),
        (lambda x: rl.einsum("ij,ji", x, x), "einsum|(N=3, C=3) and (N=3, C=3)|'N'|'C'"),
    ],
)
def test_an_error_has_the_op_the_operands_the_names_and_a_way_out(call, parts):
    with pytest.raises(RuntimeError) as error:
        call(named("N=3 C=3"))
    for part in parts.split("|"):
        assert part in str(error.value)
