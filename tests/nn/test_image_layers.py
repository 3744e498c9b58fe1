"""Norm, padding, resizing and loss layers, in what PyTorch's database of layers leaves out."""

import numpy as np
import pytest
from nn_parity import agree, labels, normal
from oracle import both_refuse

LAYERS = [
    ("Upsample", None, 2),
    ("Upsample", (3, 7), None, "bicubic", True),
    ("UpsamplingNearest2d", None, (2, 1.5)),
    ("UpsamplingBilinear2d", 5),
    ("PixelShuffle", 2),
    ("PixelUnshuffle", 2),
    ("ChannelShuffle", 4),
    ("ZeroPad2d", 1),
    ("ConstantPad1d", (1, -1), 2.5),
    ("ReflectionPad2d", [1, 2, 0, 3]),
    ("CircularPad3d", 2),
    ("InstanceNorm2d", 8, 1e-3, 0.3, True, True),
    ("InstanceNorm3d", 2),
    ("SyncBatchNorm", 8),
    ("LocalResponseNorm", 3, 0.5),
    *(("CrossMapLRN2d", size, 0.5) for size in (1, 4, 5)),
    *((name, 0.0) for name in ("Dropout2d", "Dropout3d", "AlphaDropout", "FeatureAlphaDropout")),
]


@pytest.mark.parametrize("call", LAYERS, ids=str)
def test_layers_print_and_compute_as_pytorchs(call):
    def program(t):
        layer, x = getattr(t.nn, call[0])(*call[1:]), t.tensor(normal(2, 8, 4, 6))
        return repr(layer), layer(x), layer.eval()(x), layer.state_dict()

    agree(program)


def test_base_classes_that_scripts_name():
    def program(t):
        modules = t.nn.modules
        bases = [
            *(modules.batchnorm._BatchNorm, modules.batchnorm._NormBase),
            *(modules.instancenorm._InstanceNorm, modules.dropout._DropoutNd),
            *(modules.loss._Loss, t.nn.ConstantPad2d),
        ]
        names = "BatchNorm2d InstanceNorm1d SyncBatchNorm Dropout CTCLoss ZeroPad2d LayerNorm"
        return [issubclass(getattr(t.nn, name), base) for name in names.split() for base in bases]

    agree(program)


def test_converting_batch_norms_keeps_their_tensors():
    def program(t):
        model = t.nn.Sequential(t.nn.Linear(3, 4), t.nn.Sequential(t.nn.BatchNorm1d(4, 0.1)))
        model(t.tensor(normal(5, 3)))
        weight = model[1][0].weight
        model = t.nn.SyncBatchNorm.convert_sync_batchnorm(model.eval())
        return repr(model), model[1][0].weight is weight, model(t.tensor(normal(2, 3)))

    agree(program)


@pytest.mark.usefixtures("every_mode")
def test_adaptive_log_softmax():
    def program(t):
        layer = t.nn.AdaptiveLogSoftmaxWithLoss(16, 20, [3, 8, 19], 2.0, head_bias=True)
        x = t.tensor(3 * normal(30, 16), requires_grad=True)
        output, loss = layer(x, t.tensor(labels(19, 30)))  # The last group goes unused.
        loss.backward()
        grads = [x.grad, *(each.grad for each in layer.parameters())]
        single = layer(x[0], t.tensor(5)).output
        return repr(layer), output, loss, grads, single, layer.log_prob(x), layer.predict(x)

    agree(program)


@pytest.mark.parametrize("name", ["TripletMarginLoss", "TripletMarginWithDistanceLoss"])
def test_triplet_losses(name):
    def program(t):
        loss = getattr(t.nn, name)(margin=0.5, swap=True, reduction="none")
        return repr(loss), loss(*t.tensor(normal(3, 6, 5)))

    agree(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda t: t.nn.InstanceNorm2d(3)(t.ones(3, 2)),
        lambda t: t.nn.InstanceNorm1d(3, affine=True)(t.ones(2, 4, 5)),
        lambda t: t.nn.CircularPad2d(1)(t.ones(3, 3)),
        lambda t: t.nn.Dropout2d(2),
        lambda t: t.nn.MultiMarginLoss(3),
        lambda t: t.nn.TripletMarginLoss(0),
        lambda t: t.nn.LinearCrossEntropyOptions(acc_policy="fast"),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [5, 2]),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [10]),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [5])(t.ones(8), t.tensor(np.int64(10))),
    ],
)
def test_bad_arguments(program):
    both_refuse(program)
