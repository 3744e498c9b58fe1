"""The trap names the op that made the first NaN or infinity, and otherwise changes nothing."""

import concurrent.futures
import contextlib
import inspect
import re

import numpy as np
import pytest
from counting import counted
from support import INF, NAN

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import distributions as D
from rushlight import nn
from rushlight.debug import trap_nonfinite
from rushlight.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("every_mode")
sizes = pytest.mark.parametrize("n", [8, 20_001])


def alarm(program, *args):
    with pytest.raises(FloatingPointError) as caught, trap_nonfinite():
        program(*args)
    rl.lazy.mark_step()  # Nothing is left to raise.
    return str(caught.value)


def line_of(function, marker=""):
    """Return how a message names the function's first line that has ``marker``."""
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}, line {first + next(at for at, x in enumerate(lines) if marker in x)}"


def planted(n, value=0.0, dtype=rl.float32):
    """Ones, but for the value at index 5."""
    return rl.tensor(np.where(np.arange(n) == 5, value, 1.0)).to(dtype)


def image(n):
    return planted(n, 1e30).view(1, 1, n)


# The start of each message, and what it says of the inputs.
FORWARD = {
    "log made -inf at index (5,)|input = 0.0": lambda n: planted(n).log().exp().sum().item(),
    "sqrt made nan at index (5,)|input = -4.0": lambda n: (planted(n, -2) * 2).sqrt() > 0,
    "div made inf at index (5,)|input = 3; other = 0": lambda n: rl.div(3, planted(n).long()),
    "exp made inf at index (5,)|input = 200.0": lambda n: planted(n, 200).exp().log()[6:].sum(),
    "log made nan at index (0, 2)|= -1.0": lambda n: planted(n, -1)[1::2, None].t().log(),
    "div_ made inf at index (5,)|other = 0.0": lambda n: rl.ones(n, 2)[:, 1].div_(planted(n)),
    "log2 made -inf at index (5,)|= 0.0": lambda n: rl.log2(planted(n), out=rl.empty(n)),
    "log_ made -inf at index (5,)|= 0.0": lambda n: rl._foreach_log_([rl.ones(2), planted(n)]),
    "sum made inf at index (5,)|3e+38": lambda n: planted(n, 3e38).expand(3, n).sum(0).tanh(),
    "sum made inf at index ()|3e+38": lambda n: rl.full((5 * n,), 3e38).sum().sigmoid(),
    "cumsum made inf at index (1,)|3e+38": lambda n: rl.full((n,), 3e38).cumsum(0),
    "matmul made inf at index (5, 0)|1e+30": lambda n: (image(n)[0].T @ image(8)[0, :, 5:]).tanh(),
    "exp made inf at index (5, 0)|1e+30": lambda n: (image(n)[0].T @ rl.ones(1, 9)).exp().tanh(),
    "conv1d made inf at index (0, 0, 3)|weight": lambda n: F.conv1d(image(n), image(8)[..., 3:6]),
    "exp made inf at index (0, 0, 3)|1e+30": lambda n: F.conv1d(image(n), rl.ones(1, 1, 3)).exp(),
    "mul made inf at index (5,)|= 300.0; other = 300": lambda n: planted(n, 300, rl.half) * 300,
    "rsqrt made inf at index (5,)|bfloat16": lambda n: planted(n, 0, rl.bfloat16).rsqrt(),
    "log made -inf at index (5,)|float64": lambda n: planted(n, 0, rl.double).log(),
    "to made inf at index (5,)|100000.0": lambda n: planted(n, 1e5).half().float().clamp(0, 1),
    "copy_ made inf at index (5,)|100000.0": lambda n: rl.ones(n).half().copy_(planted(n, 1e5)),
    "add_ made inf at index (5,)|100001.0": lambda n: rl.ones(n).half().add_(planted(n, 1e5)),
    "log made (-inf+0j) at index (5,)|input = 0j": lambda n: planted(n, 0, rl.cfloat).log(),
    "log made -inf at index (5,)|= 0.0": lambda n: rl.from_numpy(planted(n).numpy()).log(),
    "log10_ made -inf at index (5,)|= 0.0": lambda n: rl.from_numpy(planted(n).numpy()).log10_(),
    "sub made nan at index (5,)|= inf; other = inf": lambda n: planted(n, INF) - planted(n, INF),
    "softmax made nan at index (5, 0)|-inf": lambda n: planted(n, -INF)[:, None].softmax(1),
    "add made inf at index (5,)|3e+38": lambda n: planted(n, 3e38) + planted(n, INF).roll(1) * 3e38,
    "linalg.slogdet made -inf at index ()|A": lambda n: rl.linalg.slogdet(rl.ones(3, 3)),
}


@sizes
@pytest.mark.parametrize("expected", FORWARD)
def test_an_alarm_names_the_op_the_line_the_index_and_the_inputs(expected, n):
    (start, inputs), program = expected.split("|"), FORWARD[expected]
    message = alarm(program, n)
    assert message.startswith(start) and inputs in message
    assert message.endswith(f"(the op was called at {line_of(program)})")


def test_the_whole_message():
    def program():
        return rl.tensor([[1.0, 2.0]]) / rl.tensor([1.0, 0.0])

    assert alarm(program) == (
        "div made inf at index (0, 1) of its float32 result of sizes [1, 2], from input = 2.0; "
        f"other = 0.0 (the op was called at {line_of(program, 'return')})"
    )


def test_large_shared_memory_is_judged_as_it_was():
    def program():
        array = np.zeros(300_000, np.float32)
        rl.from_numpy(array).log().exp()
        array[:] = 1

    assert alarm(program).startswith("log made -inf at index (0,)")


@pytest.mark.parametrize(("first", "second"), [(8, 20_001), (20_001, 8), (20_001, 20_001)])
def test_the_first_of_several_is_named(first, second):
    def program():
        planted(first).rsqrt()
        planted(second).log().sum().item()

    assert alarm(program).startswith("rsqrt")


def test_an_alarm_comes_before_a_later_exception_and_none_is_left_behind():
    def program():
        planted(20_001).log()
        raise KeyError

    assert alarm(program).startswith("log")
    assert planted(20_001).log().min() == -INF  # The trap is off.


@sizes
@pytest.mark.parametrize("is_read", [False, True])
def test_other_threads_are_watched(every_mode, n, is_read):
    def work():
        with rl.lazy.mode(every_mode):
            return planted(n).log()

    def program(pool):
        result = pool.submit(work).result()
        assert not is_read or result.tolist() is None  # The read raises.

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert line_of(work, "log") in alarm(program, pool)


class Root(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(root := x.sqrt())
        return root

    @staticmethod
    def backward(ctx, grad):
        return grad / (2 * ctx.saved_tensors[0])


class NumpyRoot(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        with np.errstate(all="ignore"):
            ctx.root = np.sqrt(x.detach().numpy())
        return rl.from_numpy(ctx.root)

    @staticmethod
    def backward(ctx, grad):
        with np.errstate(all="ignore"):
            return rl.from_numpy(grad.numpy() / (2 * ctx.root))


def root(x):
    return x.sqrt() * 2


BACKWARD = {
    "plain": ("SqrtBackward0", "sqrt", root, root),
    "in place": ("SqrtBackward0", "sqrt_", lambda x: (x * 1)[:].sqrt_(), None),
    "checkpoint": (
        "SqrtBackward0",
        "sqrt",
        lambda x: checkpoint(root, x, use_reentrant=False),
        root,
    ),
    "reentrant": ("SqrtBackward0", "sqrt", lambda x: checkpoint(root, x, use_reentrant=True), root),
    "function": ("div", "Root", lambda x: Root.apply(x), None),
    "numpy": ("NumpyRootBackward", "NumpyRoot", lambda x: NumpyRoot.apply(x), None),
}


@sizes
@pytest.mark.parametrize("case", BACKWARD)
def test_an_alarm_in_a_backward_pass_names_the_forward_line(case, n):
    subject, op, forward, inner = BACKWARD[case]

    def program():
        forward(planted(n).requires_grad_()).sum().backward()

    message = alarm(program)
    called = line_of(Root, "grad /") if case == "function" else line_of(program, "backward")
    place = line_of(inner, "sqrt") if inner else line_of(forward)
    assert message.startswith(f"{subject} made inf at index (5,)")
    assert message.endswith(f"called at {called}, in the backward pass of {op} at {place})")


@sizes
def test_a_gradient_that_overflows_its_inputs_dtype_names_the_forward_line(n):
    def program():
        y = rl.ones(n, dtype=rl.half, requires_grad=True) * planted(n, 1e5)
        y.sum().backward()

    message = alarm(program)
    assert "made inf at index (5,)" in message and f"mul at {line_of(program, 'y =')}" in message


@sizes
def test_a_function_that_makes_a_nan_in_numpy_is_named(n):
    assert alarm(NumpyRoot.apply, planted(n, -1)).startswith("NumpyRoot made nan at index (5,)")


@sizes
def test_a_gradient_that_nobody_asked_for_is_no_alarm(n):
    base, other = planted(n, 1e-30).requires_grad_(), rl.ones(n, requires_grad=True)
    with trap_nonfinite():
        (grad,) = rl.autograd.grad((other / base).sum(), other)
    assert grad.isfinite().all()


@sizes
def test_writes_that_come_from_an_alarm_are_dropped_and_others_made_once(n):
    counts, weights, own = rl.zeros(n), rl.ones(2, n), planted(n)

    def program():
        counts.add_(1)
        weights[0] += 1
        weights[1] -= own.log_() * 0.1

    alarm(program)
    assert counts.tolist() == [1] * n and weights.tolist() == [[2] * n, [1] * n]
    assert own.tolist() == planted(n).tolist()


@sizes
def test_a_bad_batch_reaches_no_state_and_training_goes_on(n):
    model = nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 1))
    optimizer = rl.optim.Adam(model.parameters())

    def step(batch):
        optimizer.zero_grad()
        model(batch.log()[:, None]).square().mean().backward()
        optimizer.step()

    def state():
        floats = [x for x in model.state_dict().values() if x.is_floating_point()]
        return [x.tolist() for x in floats], repr(optimizer.state_dict())

    with trap_nonfinite():
        step(planted(n, 2))
        before = state()
        with pytest.raises(FloatingPointError, match="log made nan"):
            step(planted(n, -1))
        assert state() == before
        step(planted(n, 3))
    assert state() != before and all(x.isfinite().all() for x in model.parameters())


@sizes
def test_a_bad_gradient_is_not_left_to_poison_the_next_step(n):
    x = planted(n).requires_grad_()
    alarm(lambda: x.sqrt().sum().backward())
    x.sum().backward()
    assert x.grad.tolist() == [1] * n


@sizes
def test_an_optimizers_own_nan_is_named_and_not_stored(n):
    weight = rl.ones(n, requires_grad=True)
    weight.grad = planted(n)

    def program():
        rl.optim.Adam([weight], eps=0).step()

    message = alarm(program)
    assert re.match(r"adam made nan at index \(5,\).*eps = 0", message)
    assert line_of(program, "step") in message and weight.tolist() == [1] * n


def attention(n):
    q = rl.randn(2, 2, n, 8, requires_grad=True)
    mask = nn.Transformer.generate_square_subsequent_mask(n)
    scores = (q @ q.mT).masked_fill(mask != 0, np.float32(-INF)) * 0.5
    scores[..., 1] = -INF
    wide = F.pad(rl.cat([mask, mask], 1), (0, 2), value=-INF)[rl.arange(n)]
    results = [
        scores.softmax(-1) @ q,
        (q @ q.mT + mask).logsumexp(-1),
        rl.where(mask == 0, scores, -INF).amax(-2).exp(),
        wide.repeat(2, 1).tanh().cumsum(0),
        F.scaled_dot_product_attention(q, q, q, mask),
        F.scaled_dot_product_attention(q, q, q, rl.zeros(n, n, dtype=rl.bool)),
    ]
    sum(each.sum() for each in results).backward()
    return [*results, q.grad]


def layers(n):
    model = nn.ModuleList(
        [
            nn.Sequential(
                nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2, 2, 1)
            ),
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
            nn.GRU(8, 8),
        ]
    )
    x = model[0](rl.randn(2, 1, n, 4)).flatten(2).mT
    padding = rl.arange(x.shape[1]).expand(2, -1) > 2
    logits = model[2](model[1](x, src_key_padding_mask=padding))[0].flatten(0, 1)
    F.cross_entropy(logits, rl.arange(len(logits)) % 8, ignore_index=0).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1, INF)
    return [logits, *(each.grad for each in model.parameters())]


def scaled(n):
    weight, scaler = rl.ones(n * n, requires_grad=True), rl.GradScaler("cpu")
    optimizer = rl.optim.SGD([weight], 0.1)
    for factor in (1.0, INF, NAN):
        scaler.scale(weight.sum()).backward()
        weight.grad[0] = factor
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return [weight, rl.tensor(scaler.get_scale())]


def distributions(n):
    logits = rl.randn(n, n).masked_fill(rl.arange(n) == 1, -INF).requires_grad_()
    chosen, sure = D.Categorical(logits=logits), D.Categorical(rl.eye(n))
    ones = rl.ones(n, n)
    others = [D.Normal(ones, 1), D.Beta(ones, 2), D.Gamma(ones / 2, 1), D.Bernoulli(rl.eye(n))]
    others += [D.Uniform(0, ones), D.Poisson(ones), D.Dirichlet(ones), D.Binomial(3, rl.eye(n))]
    results = [x.log_prob(x.sample()) for x in (chosen, sure, *others)]
    results += [chosen.entropy(), sure.entropy(), D.kl_divergence(chosen, chosen)]
    (results[0].sum() + chosen.entropy().sum()).backward()
    return [*results, logits.grad]


def given_values(n):
    x = planted(n * n, NAN) * planted(n * n, INF).roll(1)
    rl.testing.assert_close(x, x.clone(), equal_nan=True)
    fresh = rl.empty(n * n)
    fresh[1:] = x[1:] + 1
    results = [x.nan_to_num(), x.nansum(), x.sort()[0], x.half(), x.view(rl.int32).view(rl.float)]
    return [*results, fresh[1:], F.layer_norm(x[:6], [6]), rl.tensor(list(repr(x).encode()))]


def assert_unchanged(program, *args):
    found = []
    for context in (contextlib.nullcontext, trap_nonfinite):
        rl.manual_seed(0)
        with context():
            results = program(*args)
        found.append([np.array(each.tolist()) for each in results])
    for plain, trapped in zip(*found):
        np.testing.assert_array_equal(trapped, plain)


@pytest.mark.parametrize("n", [4, 70])
@pytest.mark.parametrize("program", [attention, layers, scaled, distributions, given_values])
def test_ordinary_programs_raise_no_alarm_and_give_the_same_bits(program, n):
    assert_unchanged(program, n)


OPTIMIZERS = [
    name
    for name, value in vars(rl.optim).items()
    if isinstance(value, type) and name not in ("Optimizer", "SparseAdam")
]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_raise_no_alarm_and_give_the_same_bits(name):
    def program():
        weights = [rl.randn(n, n, requires_grad=True) for n in (3, 70)]
        optimizer = getattr(rl.optim, name)(weights)

        def closure():
            optimizer.zero_grad()
            (loss := sum(each[1:].square().sum() for each in weights)).backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)
        return weights

    assert_unchanged(program)


def test_a_watched_chain_is_still_one_kernel():
    x = planted(20_001, 2)
    with rl.lazy.mode("compiled"), counted() as counts, trap_nonfinite():
        y = (x * 2 + 1).log().tanh()
    assert counts["KernelLaunch"] == 1 and y.isfinite().all()


@sizes
def test_a_cast_is_judged_element_by_element(n):
    x = planted(n, 1e5)
    x[0] = INF
    message = alarm(x.half)
    assert "to made inf at index (5,)" in message
    assert "input = 100000.0" in message


@sizes
@pytest.mark.parametrize("activation", [F.silu, F.mish, F.softsign])
def test_an_activation_is_judged_element_by_element(n, activation):
    x = planted(n, -INF)
    x[0] = NAN
    assert "made nan at index (5,)" in alarm(activation, x)


@sizes
def test_a_nan_that_reaches_its_neighbour_is_no_alarm(n):
    with trap_nonfinite():
        steps = planted(n, NAN).diff(prepend=rl.zeros(1))
    assert steps.isnan().nonzero().tolist() == [[5], [6]]


@pytest.mark.parametrize("n", [8, 80])
def test_autocast_may_round_a_mask_to_infinity(n):
    x, mask = rl.ones(1, n, 4), rl.full((n, n), rl.finfo(rl.float32).min).triu(1)
    with trap_nonfinite(), rl.autocast("cpu"):
        result = F.scaled_dot_product_attention(x, x, x, mask)
    assert result.dtype is rl.bfloat16
    assert result.isfinite().all()


@pytest.mark.parametrize("n", [8, 80])
def test_an_overflow_in_autocasts_conversion_names_the_users_op(n):
    def program(x):
        with rl.autocast("cpu", dtype=rl.float16):
            F.linear(x, rl.ones(n, n))

    assert alarm(program, rl.full((n, n), 1e5)).startswith("linear made inf")


@sizes
def test_the_trap_adds_no_op_to_a_profile(n):
    def ops_under(context):
        x = rl.ones(n, requires_grad=True)
        with rl.profiler.profile() as p, context:
            x.exp().sum().backward()
        return [each.name for each in p.events() if each.name.startswith("aten::")]

    assert ops_under(trap_nonfinite()) == ops_under(contextlib.nullcontext())
