import collections
import copy
import gc
import io
import pickle
import threading
import types

import numpy as np
import pytest
import torch
from counting import counted

import rushlight as rl
from rushlight import nn
from rushlight._core import interception

SCALE = 2.0
Pair = collections.namedtuple("Pair", "low high")


@pytest.fixture(autouse=True)
def without_gradients():
    with rl.lazy.mode("auto"), rl.no_grad():
        yield


def normal(*shape, seed=0):
    return rl.tensor(np.random.default_rng(seed).standard_normal(shape, np.float32))


def same(ours, theirs):
    rl.testing.assert_close(ours, theirs, equal_nan=True)


@pytest.fixture(autouse=True)
def _no_names():
    """Nothing is replayed while a named tensor lives, as one may in another test's garbage."""
    if interception.ops.active:
        gc.collect()


def warmed(function, *args, **kwargs):
    """Return a traced function that has begun to replay."""
    traced = rl.jit.trace(function, args)
    with counted() as counts:
        for _ in range(6):
            traced(*args, **kwargs)
    assert counts["Replay"]
    return traced


def mlp(lib=rl):
    return lib.nn.Sequential(lib.nn.Linear(8, 600), lib.nn.ReLU(), lib.nn.Linear(600, 3)).eval()


def encoder(lib=rl):
    layer = lib.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return lib.nn.TransformerEncoder(layer, 2).eval()


def convolutions(lib=rl):
    layers = lib.nn.Conv1d(20, 6, 3), lib.nn.BatchNorm1d(6), lib.nn.MaxPool1d(2)
    return lib.nn.Sequential(*layers).eval()


def recurrent(lib=rl):
    return lib.nn.LSTM(8, 5, batch_first=True).eval()


@pytest.mark.parametrize("make", [mlp, encoder, convolutions, recurrent])
def test_a_replay_records_nothing_and_gives_pytorchs_answer(make):
    ours, theirs = make(), make(torch)
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    traced = warmed(ours, normal(2, 20, 8))
    inputs = [normal(2, 20, 8, seed=seed) for seed in range(1, 4)]
    with counted() as counts:
        results = [traced(x) for x in inputs]
    assert counts["Replay"] == 3 and not counts["MarkStep"] and not counts["lazy::linear"]
    for x, result in zip(inputs, results):
        expected = theirs(torch.tensor(x.numpy()))
        np.testing.assert_allclose(result[0].numpy(), expected[0].detach().numpy(), atol=2e-5)


def test_recorded_and_replayed_calls_give_the_same_bits():
    traced, x = rl.jit.trace(encoder()), normal(2, 20, 8)
    first, *others = (traced(x).numpy().tobytes() for _ in range(4))
    assert set(others) == {first}


def test_each_kind_of_call_has_its_own_recording():
    def function(x, by=1, *, flip=False):
        return (x.flip(0) if flip else x) * by + len(x)

    traced = rl.jit.trace(function)
    calls = [
        ((normal(3),), {}),
        ((normal(4),), {}),
        ((normal(4, 2).T,), {}),
        ((normal(2, 4),), {}),
        ((rl.arange(3), 2), {}),
        ((rl.arange(3), 2.0), {}),
        ((normal(3), 2), {"flip": True}),
    ]
    with counted() as counts:
        for args, kwargs in calls * 3:
            same(traced(*args, **kwargs), function(*args, **kwargs))
    assert counts["Replay"] == len(calls)


def test_slices_of_one_tensor_share_a_recording():
    model, data = mlp(), normal(10, 8)
    traced = rl.jit.trace(model)
    with counted() as counts:
        for row in (5, 3, 0, 9, 1):
            same(traced(data[row : row + 1]), model(data[row : row + 1]))
        same(traced(normal(1, 8)), model(normal(1, 8)))
    assert counts["Replay"] == 4


def test_arguments_may_be_pending_shared_or_clones_of_a_weight():
    weight, array = normal(5000), np.zeros(5000, np.float32)
    traced = warmed(lambda x: x - 2 * weight, weight.clone())
    same(traced(weight * 3), weight)
    result = traced(rl.from_numpy(array))
    array += 1
    same(result, -2 * weight)
    same(warmed(lambda x: x + 1, rl.from_numpy(array))(rl.from_numpy(array)), rl.full((5000,), 2.0))


def test_nested_arguments_and_results():
    def function(x, state):
        total = x + state["h"][0]
        return {"pair": Pair(total[:2], total[2:]), "more": [None, 3, x * 2]}

    traced = warmed(function, normal(4), {"h": (normal(4),)})
    x, h = normal(4, seed=1), normal(4, seed=2)
    result = traced(x, {"h": (h,)})
    same(rl.cat(result["pair"]), x + h)
    assert result["more"][:2] == [None, 3] and type(result["pair"]) is Pair


def test_results_are_new_tensors_and_constants_stay_as_they_were():
    def function(x):
        total = rl.ones(5000)
        total[:3] += x
        return total

    traced = warmed(function, rl.ones(3))
    first = traced(rl.ones(3))
    second = traced(rl.zeros(3)).add_(5)
    assert first[:4].tolist() == [2, 2, 2, 1] and second[:4].tolist() == [6] * 4
    assert traced(rl.zeros(3)).sum() == 5000


class Tuned(nn.Module):
    offset = 1

    def __init__(self):
        super().__init__()
        self.layer, self.drop = nn.Linear(3, 3), nn.Dropout(1.0)
        self.options, self.table = types.SimpleNamespace(gains=[1.0]), np.ones(3, np.float32)
        self.register_buffer("flag", rl.tensor(True))

    def forward(self, x):
        x = self.drop(self.layer(x)) * self.options.gains[0] * rl.tensor(self.table)
        return x * SCALE + self.offset if self.flag else -x


CHANGES = {
    "write": lambda m, _: m.layer.bias.add_(1),
    "write through data": lambda m, _: m.layer.bias.data.add_(1),
    "write through numpy": lambda m, _: m.layer.bias.detach().numpy().fill(4),
    "new data": lambda m, _: setattr(m.layer.bias, "data", rl.ones(3)),
    "new parameter": lambda m, _: setattr(m.layer, "bias", nn.Parameter(rl.ones(3))),
    "new layer": lambda m, _: setattr(m, "layer", nn.Identity()),
    "load": lambda m, _: m.load_state_dict(Tuned().state_dict()),
    "train": lambda m, _: m.train(),
    "buffer that is read": lambda m, _: m.flag.fill_(False),
    "list": lambda m, _: m.options.gains.insert(0, 3.0),
    "array": lambda m, _: m.table.fill(2),
    "hook": lambda m, _: m.layer.register_forward_hook(lambda *given: given[-1] + 1),
    "class": lambda _, patch: patch.setattr(Tuned, "offset", 5),
    "global": lambda _, patch: patch.setitem(globals(), "SCALE", 3.0),
}


@pytest.mark.parametrize("through_twin", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_what_the_function_reaches_is_followed(change, through_twin, monkeypatch):
    model, x = Tuned().eval(), normal(2, 3)
    traced = warmed(model, x)
    before = traced(x)
    CHANGES[change](traced if through_twin else model, monkeypatch)
    for _ in range(5):
        same(traced(x), model(x))
    assert not rl.equal(before, traced(x))


def test_replays_resume_after_a_change_and_free_the_old_weights():
    model, x = mlp(), normal(1, 8)
    traced = warmed(model, x)
    model[0].weight.mul_(2)
    with counted() as counts:
        for _ in range(10):
            same(traced(x), model(x))
    assert counts["Replay"] >= 6


def counting_steps():
    steps = iter(range(100))
    return lambda x: x * next(steps)


def keeping_state():
    kept = [rl.zeros(3)]

    def function(x):
        kept[0] = kept[0] + x
        return kept[0]

    return function


def keeping_a_clone():
    kept = [rl.zeros(3)]

    def function(x):
        result, kept[0] = x + kept[0], x.clone()
        return result

    return function


def keeping_statistics():
    norm = nn.BatchNorm1d(1)
    return lambda x: norm(x[:, None]) + norm.running_mean


UNFIT = {
    "branch": lambda: lambda x: x + 1 if x.sum() > 0 else x - 1,
    "number": lambda: lambda x: x * x[0].item(),
    "fallback": lambda: lambda x: x.sort().values * 2,
    "data-dependent size": lambda: lambda x: x[x > 0] * 2,
    "random": lambda: lambda x: x + rl.randint(2, (1,)),
    "dropout": lambda: nn.Dropout(0.5),
    "running statistics": keeping_statistics,
    "write to the argument": lambda: lambda x: x.mul_(2) + 1,
    "view of the argument": lambda: lambda x: x[1:],
    "clone of the argument": lambda: lambda x: x.clone(),
    "python counter": counting_steps,
    "state": keeping_state,
    "kept clone": keeping_a_clone,
}


@pytest.mark.parametrize("make", [rl.tensor, rl.from_numpy])
@pytest.mark.parametrize("name", UNFIT)
def test_what_cannot_be_replayed_is_called(name, make):
    def run(function):
        rl.manual_seed(0)
        seen = []
        for array in np.random.default_rng(0).standard_normal((12, 3), np.float32):
            result = function(x := make(array))
            seen.append([x.clone(), rl.tensor(array)])
            x.add_(1)
            seen.append([result.clone()])
        return seen

    same(run(rl.jit.trace(UNFIT[name]())), run(UNFIT[name]()))


def test_an_argument_that_the_function_also_holds():
    held = normal(3)
    traced = rl.jit.trace(lambda x: x * 2 - held)
    for x in [held] * 4 + [normal(3, seed=1)] * 4 + [held]:
        same(traced(x), x * 2 - held)


def test_one_tensor_given_twice():
    traced, x, y = rl.jit.trace(lambda a, b: a - 2 * b), normal(3), normal(3, seed=1)
    for a, b in [(x, x)] * 4 + [(x, y)] * 4 + [(x, x)]:
        same(traced(a, b), a - 2 * b)


def test_a_bad_index_raises_and_later_calls_go_on():
    table = nn.Embedding(5, 2)
    traced = warmed(table, rl.tensor([1, 2]))
    with pytest.raises(IndexError):
        traced(rl.tensor([1, 5])).tolist()
    same(traced(rl.tensor([4, 0])), table.weight[[4, 0]])


def test_an_exception_leaves_the_argument_whole():
    array = np.ones(3, np.float32)
    x = rl.from_numpy(array)
    with pytest.raises(RuntimeError, match="size"):
        rl.jit.trace(lambda x: x + rl.ones(2))(x)
    array += 1
    assert x.tolist() == [2, 2, 2]


def test_a_traced_model_trains():
    model, x = mlp(), normal(4, 8)
    twin = copy.deepcopy(model)
    traced = warmed(model, x)
    for each in (traced, twin):
        optimizer = rl.optim.SGD(each.parameters(), 0.01)
        for _ in range(4):
            with rl.enable_grad():
                each(x).square().sum().backward()
            optimizer.step()
    same(traced(x), twin(x))


def test_autocast_names_and_the_profiler_see_plain_calls():
    model, x = mlp(), normal(4, 8)
    traced = warmed(model, x)
    with rl.autocast("cpu"):
        assert traced(x).dtype is rl.bfloat16
    with rl.profiler.profile() as profile:
        traced(x)
    assert any("linear" in each.name for each in profile.events())
    assert traced(x.refine_names("N", None)).names == ("N", None)


def test_a_traced_module_is_its_original_in_all_else():
    model = mlp()
    traced = warmed(model, normal(1, 8))
    assert isinstance(traced, nn.Sequential) and repr(traced) == repr(model)
    assert list(traced.state_dict()) == list(model.state_dict())
    assert traced[:1](normal(1, 8)).shape == (1, 600)
    assert pickle.dumps(traced) == pickle.dumps(model)
    rl.save(traced, file := io.BytesIO())
    loaded = rl.load(io.BytesIO(file.getvalue()), weights_only=False)
    same(loaded(normal(1, 8)), model(normal(1, 8)))
    with counted() as counts:
        frozen = rl.jit.freeze(traced)
        with rl.enable_grad():
            for _ in range(3):
                same(frozen(normal(1, 8)), loaded(normal(1, 8)).detach())
    assert counts["Replay"] == 1


def test_a_traced_module_can_be_parametrized():
    traced = rl.jit.trace(nn.Linear(3, 3))
    nn.utils.parametrize.register_parametrization(traced, "weight", nn.Tanh())
    same(traced(rl.eye(3)), traced.weight.T + traced.bias)


def test_traces_nest_and_name_methods():
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = warmed(mlp(), normal(1, 8))

        def doubled(self, x):
            return self.inner(x) * 2

    traced, x = rl.jit.trace_module(Outer(), {"doubled": ()}), normal(1, 8)
    for _ in range(3):
        traced.doubled(x)
    with counted() as counts:
        result = traced.doubled(x)
    assert counts["Replay"] == 1 and not counts["lazy::mul"]
    same(result, traced.inner(x) * 2)


def test_threads_share_a_traced_model():
    model, results = mlp(), {}
    traced = rl.jit.trace(model)

    @rl.no_grad()
    def serve(seed):
        results[seed] = [traced(normal(1, 8, seed=seed)) for _ in range(50)]

    threads = [threading.Thread(target=serve, args=(seed,)) for seed in range(4)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    for seed in range(4):
        same(results[seed], [model(normal(1, 8, seed=seed))] * 50)
