import random

import numpy as np
import pytest
from oracle import agree, both_refuse, floats

import rushlight as rl


def random_case(seed):
    """Return a function of a library and three tensors, and the arrays to call it on."""
    rng = random.Random(seed)
    rank, transposed, groups = rng.choice([1, 2, 2, 2, 3]), seed % 2, rng.choice([1, 1, 2, 5])
    inputs, outputs = (groups * rng.choice([1, 2, 7, 19]) for _ in range(2))
    size, stride, dilation, padding = (
        [rng.choice(choices) for _ in range(rank)]
        for choices in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2], [0, 1, 3])
    )
    image = [gap * (k - 1) + 1 + rng.choice([0, 1, 6]) for k, gap in zip(size, dilation)]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        image = [n + 2 * pad for n, pad in zip(image, padding)]
        options["output_padding"] = [rng.randrange(max(pair)) for pair in zip(stride, dilation)]
    first, second = (inputs, outputs) if transposed else (outputs, inputs)
    shapes = (rng.choice([1, 3]), inputs, *image), (first, second // groups, *size), (outputs,)
    name = f"conv{'_transpose' * transposed}{rank}d"

    def function(lib, x, weight, bias):
        return getattr(lib.nn.functional, name)(x, weight, bias, **options)

    return function, [floats(*shape, dtype=np.float64) for shape in shapes]


@pytest.mark.parametrize("mode", ["eager", "compiled"])
@pytest.mark.parametrize("seed", range(40))
def test_random_geometries(mode, seed):
    function, arrays = random_case(seed)
    with rl.lazy.mode(mode):
        agree(function, *arrays, grad=True, tolerance=1e-11)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("seed", range(4))
def test_second_derivatives(seed):
    function, arrays = random_case(seed)

    def slopes(lib, *tensors):
        return lib.autograd.grad(function(lib, *tensors).sin().sum(), tensors, create_graph=True)

    agree(slopes, *arrays, grad=True, tolerance=1e-9)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-2), ("float16", 2e-3), ("int64", 0)]
)
def test_large_strided_inputs_do_not_fall_back(dtype, tolerance):
    def function(lib, x, weight):
        x, weight = (each.to(getattr(lib, dtype)) for each in (x, weight))
        x, F = x.transpose(2, 3)[:, ::2], lib.nn.functional
        # Small whole numbers keep every sum exact, whatever its order.
        y = F.conv2d(x, weight, stride=2, padding=1)
        return y.float(), F.conv_transpose2d(y.clamp(-1, 1), weight, stride=2).float()

    arrays = floats(3, 100, 33, 30).round(), floats(70, 50, 3, 3).round()
    agree(function, *arrays, tolerance=tolerance)
    assert not [name for name in rl.lazy.metrics.counter_names() if name.startswith("aten::")]


@pytest.mark.usefixtures("every_mode")
def test_an_infinity_reaches_only_its_own_window():
    x = floats(1, 6, 4, 4)
    x[0, 0, 1, 2] = np.inf
    agree(
        lambda lib, *xs: lib.conv_transpose2d(*xs, stride=2), x, floats(6, 7, 3, 3), tolerance=1e-5
    )


@pytest.mark.usefixtures("every_mode")
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("shape", [(2, 3, 6, 7), (3, 6, 7), (0, 3, 6, 7)])
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding(shape, padding):
    def function(lib, x, weight):
        return lib.conv2d(x, weight, padding=padding, dilation=(1, 2))

    agree(function, floats(*shape), floats(5, 3, 4, 2), grad=True, tolerance=1e-5)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("last", [(0,), (1,), (0, 1), ()])
def test_results_are_laid_out_as_pytorchs(last):
    def function(lib, *tensors):
        x, weight = (
            each.contiguous(memory_format=lib.channels_last) if at in last else each
            for at, each in enumerate(tensors)
        )
        y, F = lib.conv2d(x, weight), lib.nn.functional
        results = y, F.max_pool2d(y, 2), F.avg_pool2d(y, 2), lib.conv_transpose2d(y, weight)
        return *results, lib.tensor([each.stride() for each in results])

    agree(function, floats(2, 3, 8, 9), floats(6, 3, 3, 3), grad=True, tolerance=1e-4)


@pytest.mark.usefixtures("compiled")
def test_whatever_reads_a_result_sees_it_in_the_users_order():
    def function(lib, x, weight):
        y = lib.conv2d(x, weight, padding=1)
        z = lib.cat([y.relu(), y * 2, x], 1)
        z[:, 1::3, 2:] += 1
        joined = y.view(-1)[5:-7:3], y.flatten(1, 2).softmax(1), y.unfold(3, 2, 2), z.cumsum(2)
        return *joined, y[:, [2, 0]], y.mean((0, 2)), y.flatten(2) @ z.flatten(2).mT, y.var(1)

    agree(function, floats(2, 3, 6, 5), floats(9, 3, 3, 3), grad=True, tolerance=1e-3)


@pytest.mark.usefixtures("compiled")
def test_a_new_size_compiles_nothing():
    layers = rl.nn.Conv2d(8, 24, 3, 2, 1), rl.nn.ReLU(), rl.nn.MaxPool2d(2), rl.nn.Conv2d(24, 9, 3)
    model = rl.nn.Sequential(*layers)

    def step(batch, size):
        model.zero_grad()
        model(rl.ones(batch, 8, size, size + 4)).sum().backward()
        rl.lazy.mark_step()

    for batch, size in ((5, 28), (6, 44), (7, 60)):
        step(batch, size)
    rl.lazy.metrics.reset()
    for batch, size in ((10, 52), (11, 68), (13, 76)):
        step(batch, size)
    assert "UncachedCompile" not in rl.lazy.metrics.counter_names()


@pytest.mark.parametrize(
    "call",
    [
        "conv2d(x[0, 0], w)",
        "conv2d(x, w[0])",
        "conv2d(x[:, :3], w)",
        "conv2d(x, w, w.flatten())",
        "conv2d(x, w.double())",
        "conv2d(x, w, stride=0)",
        "conv2d(x, w, padding=-1)",
        "conv2d(x, w, padding=(1, 1, 1))",
        "conv2d(x, w, padding='full')",
        "conv2d(x, w, padding='same', stride=2)",
        "conv2d(x, w, dilation=3)",
        "conv2d(x, w, groups=3)",
        "conv2d(x, w, stride=1.5)",
        "conv_transpose2d(x, w, output_padding=1)",
        "conv_transpose2d(x, w, padding=9)",
    ],
)
def test_bad_arguments(call):
    both_refuse(
        lambda lib: eval(
            f"lib.{call}", {"lib": lib, "x": lib.ones(2, 4, 5, 5), "w": lib.ones(4, 4, 3, 3)}
        )
    )
