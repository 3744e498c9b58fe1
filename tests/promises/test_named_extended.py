"""What rushlight adds to PyTorch's named dims. Expected values come from unnamed tensors."""

import copy
import io
import pickle

import pytest
from named_samples import check, make, named, values

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import nn
from rushlight.utils.data import default_collate

pytestmark = pytest.mark.usefixtures("every_mode")


# General rules


def test_every_dim_argument_and_factory_takes_names():
    x, p = make("N=2 C=3 W=4")
    check(x.narrow("W", 1, 2), "N C W", p[..., 1:3])
    check(x.chunk(2, "W")[1], "N C W", p[..., 2:])
    check(x.sum(["N", -1]), "C", p.sum([0, 2]))
    check(rl.arange(3, names=("C",)), "C", rl.arange(3))
    check(x.new_zeros(5), "_", rl.zeros(5))
    check(x.new_zeros(5, names=("K",)), "K", rl.zeros(5))


def test_remaining_pointwise_ops_and_reductions():
    (x, p), (y, q) = make("N=2 _=3"), make("C=3", 1)
    check(F.gelu(x), "N _", F.gelu(p))
    check(rl.where(x > 0, x, y), "N C", rl.where(p > 0, p, q))
    check((x > 0) & (y > 0), "N C", (p > 0) & (q > 0))
    check(x.to(rl.complex64).abs(), "N _", p.abs())
    check(x.argmax("N"), "_", p.argmax(0))
    check(x.amin(1), "N", p.amin(1))
    check(rl.linalg.vector_norm(x, dim="N", keepdim=True), "N _", (p * p).sum(0, True).sqrt())
    with pytest.raises(RuntimeError):
        rl.maximum(y, y.rename("Z"))


def test_reordered_and_resized_dims_keep_names():
    x, p = make("N=2 C=5")
    check(x.sort("C").values, "N C", p.sort(1).values)
    check(x.argsort("N"), "N C", p.argsort(0))
    check(x.topk(3, "C").indices, "N C", p.topk(3, 1).indices)
    check(x.flip(["C"]), "N C", p.flip([1]))
    check(F.pad(x, (1, 1)), "N C", F.pad(p, (1, 1)))
    check(x.repeat(3, 1, 2), "_ N C", p.repeat(3, 1, 2))


# Shapes


def test_permute():
    x, p = make("N=2 C=3 W=4")
    check(x.permute(2, 0, 1), "W N C", p.permute(2, 0, 1))
    check(x.permute("C", "W", "N"), "C W N", p.permute(1, 2, 0))
    check(x.movedim("N", -1), "C W N", p.movedim(0, -1))
    check(x[0].T, "W C", p[0].T)
    with pytest.raises(RuntimeError):
        x.permute("N", "C", "W", "Z")


def test_unsqueeze():
    x, p = make("N=2 C=3")
    check(x.unsqueeze(1), "N _ C", p[:, None])
    check(x[None], "_ N C", p[None])
    check(x.unsqueeze(-1, name="W"), "N C W", p[..., None])
    with pytest.raises(RuntimeError):
        x.unsqueeze(0, name="C")


def test_stack_and_collate():
    (x, p), (y, q) = make("H=3 _=3"), make("_=3 W=3", 1)
    check(rl.stack([x, y]), "_ H W", rl.stack([p, q]))
    check(rl.stack([x, y], 1, name="S"), "H S W", rl.stack([p, q], 1))
    check(default_collate([x, y]), "_ H W", rl.stack([p, q]))
    with pytest.raises(RuntimeError):
        rl.stack([x, x.t()])


def test_reshape_keeps_the_dims_it_leaves_alone():
    x, p = make("N=2 C=3 H=4 W=5")
    check(x.view(2, 3, 4, 5), "N C H W", p)
    check(x.view(2, -1), "N _", p.view(2, 60))
    check(x.reshape(6, 4, 5), "_ H W", p.view(6, 4, 5))
    check(x.reshape(2, 3, 2, 2, 5), "N C _ _ W", p.view(2, 3, 2, 2, 5))
    check(x.view(2, -1, names=("N", "F")), "N F", p.view(2, 60))
    check(nn.Flatten()(x), "N _", p.view(2, 60))
    check(x.unflatten(-2, (2, 2)), "N C _ _ W", p.view(2, 3, 2, 2, 5))


def test_reshape_with_size_one_dims():
    (x, p), (v, q) = make("N=1 T=3 D=4"), make("C=3")
    check(x.view(1, -1), "N _", p.view(1, 12))
    check(x.view(-1, 4), "_ D", p.view(3, 4))
    check(v.view(1, 3, 1, 1), "_ C _ _", q.view(1, 3, 1, 1))


def test_reshape_refuses_to_scramble_named_dims():
    x, p = make("N=4 H=2 W=3")
    check(x.rename(H=None, W=None).view(4, 3, 2), "N _ _", p.view(4, 3, 2))
    with pytest.raises(RuntimeError):
        x.view(4, 3, 2)
    with pytest.raises(RuntimeError):
        x.reshape(4, 2, 3, names=("N", "W", "H"))


def test_old_name_losing_bugs_are_gone():
    x, p = make("N=2 C=3")
    check(x.squeeze("N"), "N C", p)
    check(x.flatten(["N"], "B"), "B C", p)
    check(x, "N C", p)


# Indexing


def test_integer_tensor_indexing():
    x, p = make("N=2 C=3 W=4")
    i, grid = rl.tensor([2, 0]), rl.tensor([[0, 1, 2, 1, 0]])
    check(x[:, [2, 0]], "N C W", p[:, i])
    check(x.index_select("C", i), "N C W", p[:, i])
    check(x[:, i.rename("K")], "N K W", p[:, i])
    check(x[:, grid.rename("A", "B")], "N A B W", p[:, grid])
    check(x[rl.arange(2).rename("K"), :, i], "K C", p[rl.arange(2), :, i])
    with pytest.raises(RuntimeError):
        x[:, i.rename("W")]


def test_boolean_indexing():
    x, p = make("H=3 W=3")
    rows = rl.tensor([True, False, True])
    check(x[rows.rename("H")], "H W", p[rows])
    check(x[x > 0], "_", p[p > 0])
    with pytest.raises(RuntimeError):
        x[rows.rename("W")]
    with pytest.raises(RuntimeError):
        x[x.t() > 0]


def test_index_by_name():
    x, p = make("N=2 H=3 W=4")
    check(x[{"W": slice(1, 3), "N": 1}], "H W", p[1, :, 1:3])
    check(x[{"H": [2, 0]}], "N H W", p[:, [2, 0]])
    check(x[{"W": rl.tensor([3], names=("K",))}], "N H K", p[:, :, [3]])
    with pytest.raises(RuntimeError):
        x[{"C": 0}]


def test_assign_by_name_and_by_mask():
    (x, p), (v, q) = make("H=3 W=3"), make("H=3", 5)
    x[{"W": 1}] = v
    p[:, 1] = q
    x[x < 0] = 0.0
    p[p < 0] = 0.0
    check(x, "H W", p)
    with pytest.raises(RuntimeError):
        x[{"H": 1}] = v


def test_gather_and_scatter():
    (x, p), (src, s) = make("N=2 C=4"), make("N=2 K=2", 1)
    i = rl.tensor([[3, 0], [1, 2]])
    check(x.gather("C", i), "N C", p.gather(1, i))
    check(x.gather("C", i.rename("N", "K")), "N K", p.gather(1, i))
    check(x.scatter_add("C", i.rename("N", "K"), src), "N C", p.scatter_add(1, i, s))
    with pytest.raises(RuntimeError):
        x.gather("C", i.rename("K", "N"))
    with pytest.raises(RuntimeError):
        x.scatter("C", i, src.t())


# Products and layers


def test_einsum_carries_and_checks_names():
    (a, p), (b, q) = make("B=2 R=3 K=4"), make("K=4 C=5", 1)
    check(rl.einsum("bik,kj->jbi", a, b), "C B R", rl.einsum("bik,kj->jbi", p, q))
    check(rl.einsum("...k,kj->...j", a, q), "B R _", p @ q)
    with pytest.raises(RuntimeError):
        rl.einsum("bik,kj->bij", a, b.rename(K="Z"))
    with pytest.raises(RuntimeError):
        rl.einsum("bik,bjk->bij", a, a)


def test_linalg_follows_rows_and_columns():
    p = values(2, 3, 3) + 4 * rl.eye(3)
    a = p.rename("B", "R", "C")
    check(rl.linalg.inv(a), "B C R", rl.linalg.inv(p))
    check(rl.linalg.det(a), "B", rl.linalg.det(p))


def test_convolution_and_pooling():
    (x, p), (w, q) = make("N=2 C=3 H=6 W=8"), make("O=4 C=3 _=3 _=3", 1)
    check(F.conv2d(x, q), "N _ H W", F.conv2d(p, q))
    check(F.conv2d(x, w, stride=2), "N O H W", F.conv2d(p, q, stride=2))
    check(F.avg_pool2d(x, 2), "N C H W", F.avg_pool2d(p, 2))
    with pytest.raises(RuntimeError):
        F.conv2d(x, w.rename(C="Z"))


def test_linear_and_embedding():
    (x, p), (table, t) = make("B=2 T=3 E=4"), make("V=5 E=4", 1)
    ids = rl.tensor([[4, 0, 1], [2, 2, 3]])
    layer = nn.Linear(4, 6)
    check(layer(x), "B T _", layer(p))
    check(F.embedding(ids.rename("B", "T"), table), "B T E", t[ids])
    check(F.embedding(ids.rename("B", "T"), t), "B T _", t[ids])


def test_layers_can_declare_their_feature_names():
    x, p = make("T=4 E=4")
    plain = nn.Linear(4, 4)
    layer = nn.Linear(4, 4, in_name="E", out_name="E")
    layer.load_state_dict(plain.state_dict())
    check(layer(x), "T E", plain(p))
    check(layer.weight, "_ _", plain.weight)
    with pytest.raises(RuntimeError):
        layer(x.t())


def test_norms_keep_names():
    (x, p), (w, q) = make("N=2 C=4 W=4"), make("W=4", 1)
    for norm in (nn.BatchNorm1d(4), nn.LayerNorm(4), nn.GroupNorm(2, 4)):
        check(norm(x), "N C W", norm(p))
        assert not any(t.has_names() for t in norm.state_dict().values())
    check(F.layer_norm(x, (4,), w), "N C W", F.layer_norm(p, (4,), q))
    with pytest.raises(RuntimeError):
        F.layer_norm(x.transpose("C", "W"), (4,), w)


def test_attention():
    attend = F.scaled_dot_product_attention
    (q, a), (k, b), (v, c) = make("B=2 Q=3 D=4"), make("B=2 K=3 D=4", 1), make("B=2 K=3 E=5", 2)
    mask, m = make("Q=3 K=3", 3)
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    check(attend(q, k, v, attn_mask=mask), "B Q E", attend(a, b, c, attn_mask=m))
    check(attend(q, q, q, is_causal=True), "B Q D", attend(a, a, a, is_causal=True))
    check(layer(q, q, q)[0], "B Q _", layer(a, a, a)[0])
    with pytest.raises(RuntimeError):
        attend(q, k, v, attn_mask=mask.t())
    with pytest.raises(RuntimeError):
        attend(q, k, v.rename(K="Z"))


def test_losses_check_the_target():
    (x, p), (y, q) = make("B=2 C=3 T=3"), make("B=2 C=3 T=3", 1)
    t = rl.tensor([[0, 2, 1], [1, 1, 0]])
    target = t.rename("B", "T")
    check(F.mse_loss(x, y, reduction="none"), "B C T", (p - q) ** 2)
    check(
        F.cross_entropy(x, target, reduction="none"), "B T", F.cross_entropy(p, t, reduction="none")
    )
    with pytest.raises(RuntimeError):
        F.mse_loss(x, y.transpose("C", "T"))
    with pytest.raises(RuntimeError):
        F.cross_entropy(x.transpose("C", "T"), target)


# Gradients, files, compilation


def test_gradients_have_their_tensors_names():
    x, p = make("N=2 C=3")
    x.requires_grad_()
    u = values(3, seed=1).requires_grad_()
    (x * u).sum().backward()
    check(x.grad, "N C", u.expand(2, 3))
    check(u.grad, "_", p.sum(0))
    (first,) = rl.autograd.grad((x**3).sum(), x, create_graph=True)
    check(first, "N C", 3 * p * p)
    check(rl.autograd.grad(first.sum(), x)[0], "N C", 6 * p)


def test_incoming_gradients_are_checked():
    x = named("H=3 W=3").requires_grad_()
    g, q = make("H=3 W=3", 1)
    with pytest.raises(RuntimeError):
        (2 * x).backward(g.t())
    (2 * x).backward(g)
    (2 * x).backward(q)
    check(x.grad, "H W", 4 * q)


def test_adam_trains_a_named_parameter():
    w, u = map(nn.Parameter, make("O=2 I=3"))
    opt = rl.optim.Adam([w, u], lr=0.1)
    for _ in range(3):
        opt.zero_grad()
        ((w * w).sum() + (u * u).sum()).backward()
        opt.step()
    check(w, "O I", u)
    check(opt.state[w]["exp_avg"], "O I", opt.state[u]["exp_avg"])


def test_save_and_load_keep_names_per_tensor():
    x, p = make("N=2 _=3")
    file = io.BytesIO()
    rl.save({"x": x, "view": x.rename("A", "B"), "bare": x.rename(None)}, file)
    file.seek(0)
    back = rl.load(file, weights_only=True)
    check(back["x"], "N _", p)
    check(back["bare"], "_ _", p)
    back["x"].zero_()
    check(back["view"], "A B", rl.zeros(2, 3))


def test_pickle_and_copy_keep_names():
    x, p = make("N=2 C=3")
    check(pickle.loads(pickle.dumps(x)), "N C", p)
    check(pickle.loads(pickle.dumps(nn.Parameter(x))), "N C", p)
    check(copy.copy(x), "N C", p)
    check(copy.deepcopy(x), "N C", p)


def test_compile_gives_eager_names_and_errors():
    f = rl.compile(lambda a, b: (a + b).permute(1, 0).softmax(0))
    (x, p), (y, q) = make("N=2 C=3"), make("C=3", 1)
    want = (p + q).t().softmax(0)
    check(f(x, y), "C N", want)
    check(f(x.rename(N="B"), y), "C B", want)
    check(f(p, q), "_ _", want)
    with pytest.raises(RuntimeError):
        f(x, y.rename("Z"))


# by_name


def test_by_name_broadcasts():
    (x, p), (b, q), (k, r) = make("C=3 W=3"), make("C=3", 1), make("K=2", 2)
    check(rl.by_name(rl.add, x, b), "C W", p + q[:, None])
    check(rl.by_name(rl.sub, x, x.t()), "C W", rl.zeros(3, 3))
    check(rl.by_name(rl.mul, k, b), "K C", rl.outer(r, q))
    check(rl.by_name(rl.where, b > 0, x, 0.0), "C W", rl.where(q[:, None] > 0, p, 0.0))
    with pytest.raises(RuntimeError):
        x + b


def test_by_name_contracts_and_differentiates():
    (q, a), (k, b) = make("B=2 Q=3 D=4"), make("K=5 B=2 D=4", 1)
    check(rl.by_name(rl.mul, q, k, over="D"), "B Q K", rl.einsum("bqd,kbd->bqk", a, b))
    check(rl.by_name(rl.mul, q, k, over=["D", "B"]), "Q K", rl.einsum("bqd,kbd->qk", a, b))
    k.requires_grad_()
    rl.by_name(rl.mul, q, k, over="D").sum().backward()
    check(k.grad, "K B D", a.sum(1).expand(5, 2, 4))


def test_by_name_refuses_to_guess():
    x = named("N=2 D=3")
    for spec, over in (("_=3", None), ("D=1", None), ("D=4", None), ("d=3", "D")):
        y = named(spec)
        with pytest.raises(RuntimeError):
            rl.by_name(rl.mul, x, y, over=over)


# Error messages


def test_clash_message_shows_op_operands_and_a_way_out():
    x, p = make("batch=3 time=3")
    with pytest.raises(RuntimeError) as error:
        x.add_(named("batch=3"))
    for part in ("add", "(batch=3, time=3)", "(batch=3)", "'batch'", "'time'"):
        assert part in str(error.value)
    assert any(fix in str(error.value) for fix in ("align_as", "align_to", "by_name"))
    check(x, "batch time", p)


def test_absent_name_message_suggests_the_closest():
    x = named("batch=2 _=5")
    with pytest.raises(RuntimeError) as error:
        x.sum("bacth")
    for part in ("sum", "(batch=2, 5)", "'bacth'", "'batch'"):
        assert part in str(error.value)
