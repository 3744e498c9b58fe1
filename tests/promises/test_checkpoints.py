"""save, load, deepcopy and pickle with unread results and shared storage."""

import copy
import pickle

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_save_holds_the_writes_before_it_and_none_after(tmp_path):
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a) * 2
        x[0] = 99
        rl.save({"x": x}, tmp_path / "x.pt")
        x.zero_()
        same(rl.load(tmp_path / "x.pt")["x"], np.concatenate([[99], a[1:] * 2]))


def test_loaded_views_share_storage_and_keep_their_layout(tmp_path):
    for n, rng in rounds():
        a = whole(rng, 3, n)
        base = rl.tensor(a) + 1
        rl.save([base, base[1:].t()], tmp_path / "views.pt")
        loaded, view = rl.load(tmp_path / "views.pt")
        assert (view.stride(), view.storage_offset()) == ((1, n), n)
        view.zero_()
        same(loaded, np.stack([a[0] + 1, np.zeros(n), np.zeros(n)]))


def test_saving_over_the_file_a_tensor_was_loaded_from(tmp_path):
    path = tmp_path / "state.pt"
    for n, rng in rounds():
        a = whole(rng, n)
        rl.save({"w": rl.tensor(a)}, path)
        first = rl.load(path)["w"]
        rl.save({"v": first + 1, "w": first}, path)
        second = rl.load(path)
        same(second["v"], a + 1)
        same(second["w"], a)
        same(first, a)


def test_deepcopy_keeps_tied_weights_tied_and_apart_from_the_original():
    for n, rng in rounds(sizes=(3, 331)):
        a = whole(rng, n, n)
        model = rl.nn.Sequential(rl.nn.Embedding(n, n), rl.nn.Linear(n, n))
        model[1].weight = model[0].weight
        with rl.no_grad():
            model[0].weight.copy_(rl.tensor(a))
            twin = copy.deepcopy(model)
            model[0].weight.zero_()
            twin[0].weight.add_(1)
        same(twin[1].weight, a + 1)
        same(model[1].weight, np.zeros((n, n)))


def test_pickle_of_a_long_unread_chain_holds_values():
    x = rl.zeros(5)
    for _ in range(3_000):
        x = x + 1
    data = pickle.dumps(x)
    assert len(data) < 5_000
    same(pickle.loads(data), np.full(5, 3_000))


def test_state_dict_follows_the_model_and_its_deep_copy_does_not():
    for n, rng in rounds(sizes=(3, 331), repeats=1):
        a = whole(rng, n, n)
        model = rl.nn.Linear(n, n, bias=False)
        model.load_state_dict({"weight": rl.tensor(a) + 1})
        live, best = model.state_dict(), copy.deepcopy(model.state_dict())
        with rl.no_grad():
            model.weight.mul_(2)
        same(live["weight"], (a + 1) * 2)
        model.load_state_dict(best)
        best["weight"].zero_()
        same(model.weight, a + 1)


def test_equal_tensors_with_separate_memory_load_apart(tmp_path):
    for n, rng in rounds(repeats=1):
        a = whole(rng, n)
        x = rl.tensor(a)
        rl.save([x, x.clone(), rl.empty(n).copy_(x)], tmp_path / "twins.pt")
        first, *others = rl.load(tmp_path / "twins.pt")
        first.zero_()
        for other in others:
            same(other, a)


def test_resumed_training_goes_on_as_if_it_had_not_stopped(tmp_path):
    def train(weight, optimizer):
        for _ in range(2):
            optimizer.zero_grad()
            (weight * weight).sum().backward()
            optimizer.step()

    for n, rng in rounds(repeats=1):
        weight = rl.nn.Parameter(rl.tensor(whole(rng, n)))
        optimizer = rl.optim.Adam([weight], lr=0.1)
        train(weight, optimizer)
        rl.save([weight, optimizer.state_dict()], tmp_path / "run.pt")
        train(weight, optimizer)
        loaded, state = rl.load(tmp_path / "run.pt")
        resumed = rl.optim.Adam([loaded])
        resumed.load_state_dict(state)
        train(loaded, resumed)
        same(loaded, weight.detach().numpy())
