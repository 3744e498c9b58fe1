"""What holds for every program: names change no value, cost no kernel, and are not kept alive."""

import gc
import random
import sys
import tracemalloc

import pytest
from counting import counted

import rushlight as rl

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_MOST_ELEMENTS = 2000


def steps(x, rng):
    """Return ops that suit ``x``. Each takes a tensor, and the means to spell one of its dims."""
    at, other = rng.randrange(x.ndim), rng.randrange(x.ndim)
    size, order = x.shape[at], rng.sample(range(x.ndim), x.ndim)
    picks = rl.tensor([rng.randrange(size) for _ in range(3)])
    lead = (slice(None),) * at
    return [
        lambda x, dim: x.tanh() * x + 1,
        lambda x, dim: x - x.mean(dim(at), keepdim=True),
        lambda x, dim: x.clone().mul_(x.amax(dim(at), True)),
        lambda x, dim: x.softmax(dim(at)).where(x > 0, x),
        lambda x, dim: x.sum(dim(at)),
        lambda x, dim: x.max(dim(at)).values,
        lambda x, dim: x.cumsum(dim(at)),
        lambda x, dim: x.sort(dim(at)).values,
        lambda x, dim: x.gather(dim(at), x.argsort(dim(at))),
        lambda x, dim: x.index_select(dim(at), picks),
        lambda x, dim: x[(*lead, picks)],
        lambda x, dim: x[(*lead, None, slice(None, None, 2))],
        lambda x, dim: x.select(dim(at), -1),
        lambda x, dim: x.squeeze(dim(at)),
        lambda x, dim: x.permute([dim(each) for each in order]),
        lambda x, dim: x.transpose(dim(at), dim(other)),
        lambda x, dim: x.movedim(dim(at), other),
        lambda x, dim: x.roll(1, dim(at)).flip(dim(other)),
        lambda x, dim: x.flatten(dim(min(at, other)), dim(max(at, other))),
        lambda x, dim: x.reshape(*x.shape[:at], -1),
        lambda x, dim: x.unfold(dim(at), 1, 1),
        lambda x, dim: rl.cat([x, -x], dim(at)),
        lambda x, dim: rl.stack([x, -x], at),
        lambda x, dim: rl.tensordot(x, rl.ones(size, 2), ([dim(at)], [0])),
        lambda x, dim: x @ rl.ones(x.shape[-1], 3),
    ]


def with_every_dim_named(x):
    unused = iter(letter for letter in LETTERS if letter not in x.names)
    return x.refine_names(*(name or next(unused) for name in x.names))


@pytest.mark.parametrize("seed", range(60))
def test_names_change_no_value_or_gradient_in_a_chain(seed):
    rng = random.Random(seed)
    rl.manual_seed(seed)
    with rl.lazy.mode("compiled" if seed < 3 else "eager"):
        start = rl.randn([rng.randint(1, 4) for _ in range(3)])
        leaves = start.clone().requires_grad_(), start.rename("A", None, "C").requires_grad_()
        plain, named = leaves
        for _ in range(10):
            if not plain.ndim or plain.numel() > _MOST_ELEMENTS:
                break
            step, names = rng.choice(steps(plain, rng)), named.names
            plain, named = step(plain, int), step(named, lambda at, names=names: names[at] or at)
            named = with_every_dim_named(named) if rng.random() < 0.5 else named
        plain.sum().backward()
        named.sum().backward()
        assert rl.equal(named.rename(None), plain)
        assert rl.equal(leaves[1].grad, leaves[0].grad.rename("A", None, "C"))


@pytest.mark.parametrize("seed", range(60))
def test_permuting_operands_changes_no_result_of_by_name(seed):
    rng = random.Random(seed)
    rl.manual_seed(seed)
    sizes = {name: rng.randint(1, 4) for name in "ABCDE"}
    op, count = rng.choice([(rl.mul, 2), (rl.mul, 2), (rl.sub, 2), (rl.lerp, 3), (rl.addcmul, 3)])
    dims = [rng.sample(sorted(sizes), rng.randint(1, 4)) for _ in range(count)]
    shared = [name for name in sizes if sum(name in each for each in dims) > 1]
    over = rng.sample(shared, rng.randint(0, len(shared)))
    with rl.lazy.mode("eager"):
        # Whole numbers make every order of summing exact.
        operands = [
            rl.randint(-4, 5, [sizes[x] for x in each], names=each).float() for each in dims
        ]
        permuted = [x.permute(rng.sample(x.names, x.ndim)) for x in operands]
        first, second = (rl.by_name(op, *each, over=over) for each in (operands, permuted))
        assert rl.equal(second.align_as(first), first)
        whole = op(*(x.align_to(*sizes) for x in operands))
        expected = whole.sum(over) if over else whole
        assert rl.equal(first.align_as(expected), expected)


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_a_product_by_name_builds_no_full_intermediate(mode):
    size = 200
    q, k = rl.ones(size, size, names=("Q", "D")), rl.ones(size, size, names=("D", "K"))
    with rl.lazy.mode(mode):
        rl.by_name(rl.mul, q, k, over="D").tolist()  # Compiling takes memory too.
        tracemalloc.start()
        try:
            corner = rl.by_name(rl.mul, q, k, over="D")[0, 0].item()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert corner == size
    assert peak < size**3 * 4 / 10


def test_names_cost_no_kernel_and_no_plan(compiled):
    def run(*names):
        x, weight = rl.ones(5, 7, names=names or None), rl.ones(7, 7)
        rl.lazy.mark_step()
        with counted() as counts:
            y = (x @ weight + x).t().softmax(0).sum(1)
        assert y.shape == (7,)
        return {name: counts[name] for name in ("KernelLaunch", "CachedCompile", "UncachedCompile")}

    run()
    plain = run()
    assert plain["KernelLaunch"] and not plain["UncachedCompile"]
    assert run("N", "C") == run("rows", None) == plain


def test_a_name_is_not_kept_alive(every_mode):
    name = "".join(["only", "_here"])
    before = sys.getrefcount(name)
    x = rl.ones(2, 3, names=("N", name), requires_grad=True)
    y = rl.einsum("nc,nc->cn", x, x).softmax(name)[{name: slice(2)}].align_to(..., name)
    y = y.flatten(["N", name], "F").unflatten("F", [(name, 2), ("N", 2)])
    rl.by_name(rl.mul, y, y.t(), over=name).sum().backward()
    with pytest.raises(RuntimeError):
        x.sum(name).sum(name)
    assert sys.getrefcount(name) > before
    del x, y
    gc.collect()
    assert sys.getrefcount(name) == before
