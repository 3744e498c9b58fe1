"""The named tensor API as PyTorch had it before 2.13. Errors are matched by type only."""

from collections import OrderedDict

import pytest
from named_samples import check, make, named, values

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn

pytestmark = pytest.mark.usefixtures("every_mode")


# Making and reading names


def test_factories_take_names():
    for factory in (rl.empty, rl.zeros, rl.ones, rl.rand, rl.randn):
        x = factory(2, 3, names=("row", None))
        assert (x.names, x.shape) == (("row", None), (2, 3))
    check(rl.full((2,), 7.0, names=["k"]), "k", rl.tensor([7.0, 7.0]))
    check(rl.tensor([[1, 2]], names=("r", "c")), "r c", rl.tensor([[1, 2]]))


def test_unnamed_tensors_report_none():
    assert rl.ones(2, 3).names == (None, None)
    assert rl.tensor(1.0).names == ()
    assert not rl.ones(2).has_names()
    assert not rl.ones(2, names=(None,)).has_names()
    assert rl.ones(2, 2, names=(None, "c")).has_names()


def test_names_are_ascii_identifiers():
    assert rl.ones(1, 1, 1, names=("in", "_x", "h2")).names == ("in", "_x", "h2")
    for bad in ("", "2d", "a b", "a.b", "a-b", "\u00e9"):
        with pytest.raises(RuntimeError):
            rl.ones(1, names=(bad,))


def test_names_must_be_unique_and_one_per_dim():
    for bad in (("a", "a"), ("a",), ("a", "b", "c")):
        with pytest.raises(RuntimeError):
            rl.ones(2, 2, names=bad)


def test_names_of_the_wrong_type():
    for bad in ("ab", ("a", 1)):
        with pytest.raises(TypeError):
            rl.ones(2, 2, names=bad)


def test_names_can_be_assigned():
    x, p = make("_=2 _=3")
    x.names = ["r", "c"]
    check(x, "r c", p)
    with pytest.raises(RuntimeError):
        x.names = ("r",)
    x.names = None
    check(x, "_ _", p)


def test_size_and_stride_by_name():
    x = named("N=2 _=3 W=4")
    assert (x.size("N"), x.size("W"), x.stride("N"), x.stride("W")) == (2, 4, 12, 1)
    with pytest.raises(RuntimeError):
        x.size("H")


def test_repr_shows_names_last():
    assert repr(rl.ones(1, 2, names=("r", None))) == "tensor([[1., 1.]], names=('r', None))"
    x = rl.ones(1, names=("k",), dtype=rl.float64, requires_grad=True)
    assert repr(x) == "tensor([1.], dtype=torch.float64, requires_grad=True, names=('k',))"
    assert "names" not in repr(x.rename(None))


# rename, refine_names, align_to, align_as


def test_rename_is_a_view_with_its_own_names():
    x = named("N=2 C=3")
    y = x.rename("a", "b")
    y.zero_()
    check(y, "a b", rl.zeros(2, 3))
    check(x, "N C", rl.zeros(2, 3))
    assert x.rename(None).names == (None, None)


def test_rename_by_map():
    x, p = make("N=2 C=3")
    check(x.rename(C="feat"), "N feat", p)
    check(x.rename(N=None), "_ C", p)
    for bad in ({"Z": "a"}, {"N": "C"}):
        with pytest.raises(RuntimeError):
            x.rename(**bad)
    with pytest.raises(RuntimeError):
        x.rename("a", "b", N="c")


def test_rename_in_place():
    x, p = make("N=2 C=3")
    assert x.rename_(N="batch") is x
    check(x, "batch C", p)
    check(x.rename_(None), "_ _", p)


def test_rename_with_ellipsis():
    x, p = make("N=2 C=3 W=4")
    check(x.rename(..., "x"), "N C x", p)
    check(x.rename("b", "..."), "b C W", p)
    with pytest.raises(RuntimeError):
        x.rename(..., "c", ...)


def test_refine_names_fills_gaps():
    x, p = make("_=2 C=3 _=4")
    check(x.refine_names("N", "C", None), "N C _", p)
    check(x.refine_names(..., "W"), "_ C W", p)
    assert x.names == (None, "C", None)


def test_refine_names_never_changes_or_removes():
    x = named("N=2 _=3")
    for bad in (("B", "C"), (None, "C"), ("N",), ("N", "N")):
        with pytest.raises(RuntimeError):
            x.refine_names(*bad)


def test_align_to_permutes_and_inserts():
    x, p = make("H=2 W=3")
    check(x.align_to("W", "H"), "W H", p.t())
    check(x.align_to("N", "W", "C", "H"), "N W C H", p.t()[None, :, None, :])


def test_align_to_with_ellipsis():
    x, p = make("N=2 _=3 H=4 W=5")
    check(x.align_to("W", ...), "W N _ H", p.permute(3, 0, 1, 2))
    check(x.align_to("H", "...", "N"), "H _ W N", p.permute(2, 1, 3, 0))


def test_align_to_refuses_to_guess():
    with pytest.raises(RuntimeError):
        named("N=2 C=3").align_to("N")
    with pytest.raises(RuntimeError):
        named("N=2 _=3").align_to("N", "C")
    with pytest.raises(RuntimeError):
        named("N=2 C=3").align_to(None, ...)


def test_align_as_scales_channels_in_any_layout():
    scale, s = make("C=3", 1)
    first, f = make("N=2 C=3 W=3")
    last, q = make("N=2 W=3 C=3")
    check(first * scale.align_as(first), "N C W", f * s[:, None])
    check(last * scale.align_as(last), "N W C", q * s)


# flatten and unflatten


def test_flatten_into_a_name():
    x, p = make("N=2 C=3 H=4 W=5")
    check(x.flatten(["C", "H"], "f"), "N f W", p.reshape(2, 12, 5))
    check(x.flatten("C", "W", "f"), "N f", p.reshape(2, 60))
    check(x.flatten(0, 1, "f"), "f H W", p.reshape(6, 4, 5))


def test_flatten_needs_adjacent_dims_in_order():
    x = named("N=2 C=3 W=4")
    for dims, name in ((["N", "W"], "f"), (["C", "N"], "f"), ([], "f"), (["N", "C"], "W")):
        with pytest.raises(RuntimeError):
            x.flatten(dims, name)


def test_unflatten_into_names():
    x, p = make("N=2 F=12")
    check(x.unflatten("F", (("H", 3), ("W", 4))), "N H W", p.reshape(2, 3, 4))
    check(x.unflatten("F", [("H", -1), ("W", 2)]), "N H W", p.reshape(2, 6, 2))
    check(x.unflatten("F", OrderedDict(H=4, W=3)), "N H W", p.reshape(2, 4, 3))
    with pytest.raises(RuntimeError):
        x.unflatten("F", (("H", 5), ("W", 2)))


# Keep

UNARY = [
    *("abs", "neg", "sign", "ceil", "floor", "round", "trunc", "frac", "exp", "expm1", "log"),
    *("log1p", "log2", "sqrt", "rsqrt", "reciprocal", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "sigmoid", "erf", "erfc"),
]


def unary_inputs(op):
    p = values(2, 3)
    if op in ("log", "log2", "sqrt", "rsqrt"):
        p = p * p + 0.5
    return p.clone().rename("N", "C"), getattr(rl, op)(p)


def test_abs_keeps_names_in_every_form():
    x = rl.tensor([[-1.0, 2.0], [3.0, -4.0]], names=("N", "C"))
    want = rl.tensor([[1.0, 2.0], [3.0, 4.0]])
    check(rl.abs(x), "N C", want)
    check(x.abs(), "N C", want)
    check(abs(x), "N C", want)
    check(rl.abs(x, out=rl.empty(2, 2)), "N C", want)
    assert x.abs_() is x
    check(x, "N C", want)


def test_unary_functions_keep_names():
    for op in UNARY:
        x, want = unary_inputs(op)
        check(getattr(rl, op)(x), "N C", want)


def test_unary_methods_keep_names():
    for op in UNARY:
        x, want = unary_inputs(op)
        check(getattr(x, op)(), "N C", want)


def test_unary_in_place_keeps_names():
    for op in UNARY:
        x, want = unary_inputs(op)
        assert getattr(x, op + "_")() is x
        check(x, "N C", want)


def test_unary_out_receives_names():
    for op in UNARY:
        x, want = unary_inputs(op)
        out = rl.empty(0)
        assert getattr(rl, op)(x, out=out) is out
        check(out, "N C", want)


def test_copies_and_casts_keep_names():
    x, p = make("N=2 _=3")
    for f in (
        lambda t: t.clone(),
        lambda t: t.detach(),
        lambda t: t.double(),
        lambda t: t.long(),
        lambda t: t.to(rl.float16),
        lambda t: t.cpu(),
        rl.zeros_like,
        rl.ones_like,
    ):
        check(f(x), "N _", f(p))
    check(x.t().contiguous(), "_ N", p.t())


def test_softmax_and_scans_by_name():
    x, p = make("N=2 C=3")
    for f in (F.softmax, F.log_softmax, rl.cumsum, rl.cumprod):
        check(f(x, "N"), "N C", f(p, 0))
        check(f(x, dim="C"), "N C", f(p, dim=1))


def test_pieces_keep_names():
    x, p = make("N=4 C=3")
    check(x.narrow(0, 1, 2), "N C", p[1:3])
    check(x.split(3)[1], "N C", p[3:])
    check(x.chunk(3, 1)[2], "N C", p[:, 2:])


def test_activations_dropout_and_max_pool_keep_names():
    x, p = make("N=2 C=3 H=4 W=6")
    check(F.relu(x), "N C H W", F.relu(p))
    check(F.max_pool2d(x, 2), "N C H W", F.max_pool2d(p, 2))
    assert F.dropout(x, 0.5).names == x.names


# Remove


def test_reductions_remove_the_name():
    x, p = make("N=2 C=3 W=4")
    for f in (rl.sum, rl.mean, rl.prod, rl.std, rl.var, rl.logsumexp):
        check(f(x, "C"), "N W", f(p, 1))
        check(f(x, -1), "N C", f(p, -1))
        check(f(x, "N", keepdim=True), "N C W", f(p, 0, keepdim=True))


def test_reduce_several_dims_or_all():
    x, p = make("N=2 C=3 W=4")
    check(x.sum(["W", "N"]), "C", p.sum([0, 2]))
    check(x.mean(("C", "W")), "N", p.mean((1, 2)))
    check(x.sum(), "", p.sum())


def test_reduction_over_a_bad_name():
    x = named("N=2 _=3")
    for bad in ("C", ["N", "C"], ["N", "N"], [None, "N"]):
        with pytest.raises(RuntimeError):
            x.sum(bad)


def test_values_and_indices_both_have_names():
    x, p = make("N=2 C=3 W=5")
    for f in (rl.max, rl.min, rl.median):
        got, want = f(x, "W"), f(p, 2)
        check(got.values, "N C", want.values)
        check(got.indices, "N C", want.indices)


def test_select_unbind_and_squeeze():
    x, p = make("N=2 C=1 H=3 W=1")
    check(x.select("H", 2), "N C W", p[:, :, 2])
    check(x.unbind("N")[1], "C H W", p[1])
    check(x.squeeze("C"), "N H W", p[:, 0])
    check(x.squeeze(), "N H", p.squeeze())


def test_basic_indexing():
    x, p = make("N=2 C=3 W=4")
    check(x[1], "C W", p[1])
    check(x[:, 1:, ::2], "N C W", p[:, 1:, ::2])
    check(x[..., -1], "N C", p[..., -1])


# Unify


def test_arithmetic_unifies_from_the_right():
    (x, p), (y, q) = make("N=2 _=3"), make("C=3", 1)
    for f in (rl.add, rl.sub, rl.mul, rl.div, rl.atan2):
        check(f(x, y), "N C", f(p, q))
        check(f(y, x), "N C", f(q, p))


def test_numbers_and_unnamed_tensors_match_anything():
    x, p = make("H=2 W=3")
    u = values(4, 2, 3, seed=1)
    check(1 - 2 * x, "H W", 1 - 2 * p)
    check(x**2, "H W", p**2)
    check(x + u, "_ H W", p + u)


def test_clashing_names_raise_even_when_sizes_fit():
    x = named("H=3 W=3")
    for other in ("W=3 H=3", "H=3", "Z=1"):
        y = named(other)
        with pytest.raises(RuntimeError):
            x + y


def test_one_name_at_two_positions_raises():
    for left, right in (("N=3 _=3", "N=3"), ("N=3 _=3", "_=3 N=3")):
        x, y = named(left), named(right)
        with pytest.raises(RuntimeError):
            x * y


def test_comparisons_and_masks():
    (x, p), (y, q) = make("N=2 C=3"), make("C=3", 1)
    check(x > y, "N C", p > q)
    check(x.masked_fill(y < 0, 9.0), "N C", p.masked_fill(q < 0, 9.0))
    check(x.masked_select(x > 0), "_", p[p > 0])
    wrong = y.rename("Z") < 0
    with pytest.raises(RuntimeError):
        x.masked_fill(wrong, 9.0)


def test_cat_unifies_every_dim():
    (x, p), (y, q) = make("N=2 _=3"), make("_=1 C=3", 1)
    check(rl.cat([x, y], "N"), "N C", rl.cat([p, q]))
    with pytest.raises(RuntimeError):
        rl.cat([x, y.rename("M", "C")], 0)


# Write


def test_in_place_names_an_unnamed_target():
    y, q = make("N=2 C=3")
    x = rl.ones(2, 3)
    x += y
    check(x, "N C", q + 1)
    check(rl.empty(2, 3).copy_(y), "N C", q)


def test_a_named_target_must_equal_the_result():
    x, p = make("N=2 C=3")
    check(rl.neg(x, out=named("N=2 C=3")), "N C", -p)
    for spec in ("N=2 _=3", "N=2 Z=3"):
        target = named(spec)
        with pytest.raises(RuntimeError):
            rl.neg(x, out=target)
        with pytest.raises(RuntimeError):
            target.add_(x)


# Permute, contract and the rest


def test_transpose_moves_names():
    x, p = make("N=2 C=3 W=4")
    check(x.transpose("N", "W"), "W C N", p.transpose(0, 2))
    check(x.transpose(0, 1), "C N W", p.transpose(0, 1))
    check(x[0].t(), "W C", p[0].t())


def test_matrix_products_do_not_compare_contracted_names():
    (a, p), (b, q), (v, r) = make("N=2 D=3"), make("in=3 out=4", 1), make("K=3", 2)
    check(a.mm(b), "N out", p @ q)
    check(a @ b, "N out", p @ q)
    check(a.mv(v), "N", p @ r)
    check(v.dot(v.rename("Z")), "", r @ r)


def test_batched_products_unify_batch_dims():
    (a, p), (b, q) = make("G=5 B=2 R=3 K=4"), make("B=2 K=4 C=6", 1)
    check(a @ b, "G B R C", p @ q)
    check(a[0].bmm(b), "B R C", p[0] @ q)
    with pytest.raises(RuntimeError):
        a @ b.rename(B="Z")


def test_a_product_may_not_repeat_a_name():
    x, p = make("N=2 D=3")
    with pytest.raises(RuntimeError):
        x @ x.t()
    check(x @ x.t().rename(N="M"), "N M", p @ p.t())


def test_linear_layer_leaves_its_output_dim_unnamed():
    x, p = make("N=2 F=3")
    layer = nn.Linear(3, 4)
    check(layer(x), "N _", layer(p))


def test_expand_adds_unnamed_dims():
    x, p = make("H=1 W=3")
    check(x.expand(4, 2, 3), "_ H W", p.expand(4, 2, 3))


def test_equal_compares_names():
    x, p = make("N=2 C=3")
    assert rl.equal(x, x.clone())
    assert not rl.equal(x, x.rename(C="Z"))
    assert not rl.equal(x, p)


def test_gradient_values_flow_through_named_ops():
    x, p = make("N=2 C=3")
    w, q = make("C=3 K=4", 1)
    w.requires_grad_()
    q.requires_grad_()
    (x @ w).tanh().align_to("K", "N").mean("N").sum().backward()
    (p @ q).tanh().mean(0).sum().backward()
    check(w.grad.rename(None), "_ _", q.grad)
