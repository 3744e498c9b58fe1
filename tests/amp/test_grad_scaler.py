import pytest
import torch
from oracle import both_refuse

import rushlight as rl


def setup(lib, **options):
    weight = lib.nn.Parameter(lib.tensor([1.0, -2.0]))
    return weight, lib.optim.SGD([weight], 0.125), lib.amp.GradScaler("cpu", **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"growth_interval": 2},
        {"init_scale": 2.0**126, "growth_interval": 1},
        {"init_scale": 3.3, "growth_factor": 1.7, "backoff_factor": 0.3, "growth_interval": 2},
        {"enabled": False},
    ],
    ids=str,
)
def test_scaling_skipping_and_growth_are_pytorchs(options, clips):
    def history(lib):
        weight, optimizer, scaler = setup(lib, **options)
        for factor in (1, 0.1, 0.1, 1e38, 1, 1, float("nan"), 1)[: 8 if scaler.is_enabled() else 3]:
            optimizer.zero_grad()
            scaler.scale((weight * weight).sum() * factor).backward()
            if clips:
                scaler.unscale_(optimizer)
                lib.nn.utils.clip_grad_value_([weight], 1)
            scaler.step(optimizer)
            scaler.update()
            yield weight.tolist(), scaler.state_dict(), scaler.get_scale()

    for ours, theirs in zip(history(rl), history(torch), strict=True):
        assert ours[0] == pytest.approx(theirs[0]) and ours[1:] == theirs[1:]


@pytest.mark.parametrize(("writer", "reader"), [(rl, torch), (torch, rl)])
def test_state_crosses(writer, reader):
    state = writer.amp.GradScaler("cpu", 8.0, 3.0, 0.25, 7).state_dict() | {"_growth_tracker": 5}
    scaler = reader.amp.GradScaler("cpu")
    scaler.load_state_dict(state)
    assert scaler.state_dict() == state and scaler.scale([reader.ones(())])[0].item() == 8


@pytest.mark.parametrize(
    "calls", ["step", "scale update", "scale unscale_ unscale_", "scale step step"]
)
def test_calls_out_of_order_raise_as_in_pytorch(calls):
    def program(lib):
        weight, optimizer, scaler = setup(lib)
        weight.sum().backward()
        for name in calls.split():
            getattr(scaler, name)(*{"scale": [weight], "update": []}.get(name, [optimizer]))

    both_refuse(program)


def test_a_scaler_for_cuda_warns_and_is_disabled():
    for make in (rl.amp.GradScaler, rl.GradScaler, rl.cuda.amp.GradScaler):
        with pytest.warns(UserWarning, match="disabled"):
            scaler = make()
        loss = rl.ones(())
        assert scaler.scale(loss) is loss and scaler.state_dict() == {}
    assert rl.cpu.amp.GradScaler(4.0).get_scale() == 4


def test_the_older_autocasts_follow_their_devices():
    x = rl.ones(2, 2)
    with rl.cpu.amp.autocast():
        assert (x @ x).dtype is rl.bfloat16
    with pytest.warns(UserWarning), rl.cuda.amp.autocast():
        assert (x @ x).dtype is rl.float32
