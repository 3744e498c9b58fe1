"""Whole plans on a GPU: graphs, and what happens when a run goes wrong."""

import contextlib
import itertools

import numpy as np
import pytest
import torch
from counting import counted, fallbacks
from emulated_gpu import cupy_cuda
from nn_parity import labels, normal

import rushlight as rl
from rushlight._backends.cuda import replay_rules


def layers(x, weight, scale=1.0):
    for _ in range(3):
        x = (x @ weight * scale).tanh()
    return x


def expected_layers(x, weight, scale=1.0):
    return layers(torch.tensor(x), torch.tensor(weight), scale).numpy()


def close(ours, theirs):
    np.testing.assert_allclose(ours.detach().cpu().numpy(), theirs, rtol=1e-4, atol=1e-4)


def test_replays_see_new_inputs_and_scalars_and_leave_earlier_results_alone(gpu):
    array = normal(80, 80) / 9
    weight, inputs = rl.tensor(array, device=gpu), [normal(70, 80, seed=x) for x in range(6)]
    tensors, results = [rl.tensor(each, device=gpu) for each in inputs], []
    with counted() as counts:
        for step, x in enumerate(tensors):
            results.append(layers(x, weight, 1 + step / 4))
            rl.lazy.mark_step()
    assert counts["GraphReplay"] >= 4 and counts["GraphCapture"] <= 1
    for step, result in enumerate(results):
        close(result, expected_layers(inputs[step], array, 1 + step / 4))


def test_a_graph_follows_a_weight_that_is_written_or_replaced(gpu):
    array, given = normal(72, 72) / 9, normal(60, 72)
    weight, x, held = rl.tensor(array, device=gpu), rl.tensor(given, device=gpu), []
    for step in range(9):
        if step % 3 == 2:
            held.append(weight.clone() if step > 4 else None)  # Then the write needs new memory.
            weight.neg_()
            array = -array
            rl.lazy.mark_step()
        close(layers(x, weight), expected_layers(given, array))


@pytest.mark.parametrize("width", [80, 79])
def test_slices_that_move_along_a_tensor_share_a_graph(gpu, width):
    def step(lib, data, weight, at):
        data[at + 1 : at + 70] *= -1
        positions = lib.arange(at, at + 64, device=data.device)[:, None]
        return layers(data[at : at + 64], weight) + positions * data[at + 2 : at + 66]

    arrays = normal(200, width), normal(width, width) / 9
    ours, theirs = [rl.tensor(x, device=gpu) for x in arrays], [*map(torch.tensor, arrays)]
    for at in range(3, 120, 5):
        with counted() as counts:
            close(step(rl, *ours, at), step(torch, *theirs, at))
    assert counts["GraphReplay"] == counts["MarkStep"] == 1 and not counts["GraphCapture"]


def test_replays_draw_new_masks(gpu):
    x, masks = rl.ones(64, 80, device=gpu), set()
    weight = rl.eye(80, device=gpu)
    with counted() as counts:
        for _ in range(6):
            masks.add(layers(rl.dropout(x, 0.5, True), weight).cpu().numpy().tobytes())
    assert len(masks) == 6 and counts["GraphReplay"]


def test_graphs_hold_one_arena_which_can_be_released(gpu):
    weight = rl.eye(80, device=gpu)
    rl.cuda.synchronize()
    rl.cuda.empty_cache()
    before = rl.cuda.memory_allocated()
    for rows in range(64, 74 + replay_rules.MAX_GRAPHS):
        x = rl.ones(rows, 80, device=gpu)
        for _ in range(4):
            layers(x, weight).sum().item()
    del x
    assert 0 < rl.cuda.memory_allocated() - before < 8 * rows * 80 * 4
    rl.cuda.empty_cache()
    assert rl.cuda.memory_allocated() <= before


def classifier(nn):
    return nn.Sequential(nn.Linear(90, 70), nn.GELU(), nn.Linear(70, 5)), normal(64, 90)


def convolutional(nn):
    stem = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*stem, nn.Flatten(), nn.Linear(8 * 16, 5)), normal(64, 3, 8, 8)


def transformer(nn):
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(9, 16), layer, nn.Flatten(), nn.Linear(320, 5)), labels(
        9, 64, 20
    )


def recurrent(nn):
    class Last(nn.Module):
        def forward(self, result):
            return result[0][:, -1]

    return nn.Sequential(nn.LSTM(24, 20, batch_first=True), Last(), nn.Linear(20, 5)), normal(
        64, 4, 24
    )


@pytest.mark.parametrize("make", [classifier, convolutional, transformer, recurrent])
@pytest.mark.slow
def test_training_agrees_with_pytorch_and_settles_into_a_graph(gpu, make):
    def losses(lib, device):
        lib.manual_seed(0)
        model, inputs = make(lib.nn)
        optimizer = lib.optim.SGD(model.to(device).parameters(), 0.05, momentum=0.9)
        for step in itertools.count():
            x, y = (lib.tensor(np.roll(x, step, 0)).to(device) for x in (inputs, labels(5, 64)))
            loss = lib.nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            lib.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            yield loss.item()

    ours = losses(rl, gpu)
    found = list(itertools.islice(ours, 6))
    with counted() as counts:
        found += itertools.islice(ours, 3)
    np.testing.assert_allclose(found, list(itertools.islice(losses(torch, "cpu"), 9)), rtol=1e-4)
    assert counts["GraphReplay"] == counts["MarkStep"] == 3
    assert not counts["KernelCompile"] and not fallbacks(counts)


def test_work_on_a_few_numbers_launches_nothing(gpu):
    with counted() as counts:
        assert (rl.tensor([1.0, 2.0]).to(gpu) * 2 + 1).sum().item() == 8
    assert not counts["KernelLaunch"] and not counts["TransferToDevice"]


def test_a_small_tensor_is_right_wherever_it_was_last_written(gpu):
    small, large = rl.ones(3, device=gpu), rl.ones(2000, 3, device=gpu)
    for expected in (2, 5, 11):
        small += (large * small).mean(0)
        assert small.tolist() == [expected] * 3
        small += 0.5
        assert (large * small)[0].tolist() == [expected + 0.5] * 3


def test_a_bad_index_raises_spares_the_weights_and_leaves_the_gpu_usable(gpu):
    table, rows = rl.ones(100, 64, device=gpu), rl.arange(5000, device=gpu) % 100
    for shift in (0, 0, 0, 0, 1, 0):
        before = table[0, 0].item()
        with pytest.raises(IndexError, match="100") if shift else contextlib.nullcontext():
            table += table[rows + shift].mean(0)
            rl.lazy.mark_step()
        assert table[0, 0].item() == before * (2 - shift)


def test_running_out_of_memory_raises_and_the_program_goes_on(gpu):
    weight = rl.ones(100, 100, device=gpu)
    rl.lazy.mark_step()
    columns = rl.cuda.get_device_properties(0).total_memory // 100
    with pytest.raises(rl.cuda.OutOfMemoryError, match="CUDA out of memory"):
        huge = weight[:, :1].expand(100, columns) + 1
        weight += huge[:, :100]
        rl.lazy.mark_step()
    with pytest.raises(rl.cuda.OutOfMemoryError):
        huge.sum().item()
    assert (weight * 2).sum().item() == 20000


def test_a_copy_to_a_full_gpu_raises_at_the_call(emulated):
    cupy_cuda.state.limit = 0
    with pytest.raises(rl.cuda.OutOfMemoryError):
        rl.ones(5000).to(emulated)


def test_an_interrupted_plan_is_finished_and_not_repeated(emulated, monkeypatch):
    x, y = rl.zeros(5000, device=emulated), rl.zeros(6000, device=emulated)
    rl.lazy.mark_step()
    queue, calls = cupy_cuda.Stream.queue, itertools.count()

    def interrupted(self, work):
        if next(calls) == 1:
            raise KeyboardInterrupt
        queue(self, work)

    monkeypatch.setattr(cupy_cuda.Stream, "queue", interrupted)
    x += 1
    y += 2
    with pytest.raises(KeyboardInterrupt):
        rl.lazy.mark_step()
    assert (x.sum().item(), y.sum().item()) == (5000, 12000)
