"""Layers, and the ops behind them, on named tensors."""

import copy
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest
import torch
from nn.test_module_db import ENTRIES, built, converted, flattened

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.nn.utils import rnn

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|align_corners|broadcasting)")


@pytest.fixture(autouse=True)
def _eager():
    with rl.lazy.mode("eager"):
        yield


def names(text):
    return tuple(None if each == "_" else each for each in text.split())


def T(text, high=None):
    """Return a tensor such as "N=2 _=3": of floats, or of integers below ``high``."""
    dims = [each.split("=") for each in text.split()]
    shape = [int(size) for _, size in dims]
    count = np.arange(math.prod(shape)).reshape(shape)
    data = count % high if high else (0.5 + 0.4 * np.cos(count + 1)).astype("float32")
    return rl.tensor(data, names=names(" ".join(name for name, _ in dims)))


def plain(value):
    if isinstance(value, rl.Tensor):
        return value.rename(None)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, rnn.PackedSequence):
        return rnn.PackedSequence(*map(plain, value))
    return type(value)(map(plain, value)) if isinstance(value, (list, tuple)) else value


def named_results(function, *args, **kwargs):
    """Return each result's names, once its values are known to be the unnamed call's."""
    runs = []
    for given, keywords in ((args, kwargs), plain((args, kwargs))):
        rl.manual_seed(0)
        runs.append(flattened(copy.deepcopy(function)(*given, **keywords)))
    for ours, theirs in zip(*runs, strict=True):
        np.testing.assert_array_equal(ours.detach().numpy(), theirs.detach().numpy())
    return [each.names for each in runs[0]]


def check(expected, function, *args, **kwargs):
    assert named_results(function, *args, **kwargs) == list(map(names, expected.split(",")))


def expected_in_database(name, module, given, ranks):
    """What each result is called when only the input is named, by the kind of layer."""
    if "Conv" in name:
        dim = len(given) - len(module.kernel_size) - 1
        return [(*given[:dim], None, *given[dim + 1 :])]
    if name == "MultiheadAttention":
        length, *batch = given[-2::-1] if module.batch_first else given[:-1]
        heads = [None] * (ranks[-1] - len(given))
        return [(*given[:-1], None), (*batch, *heads, length, None)][: len(ranks)]
    if name in ("RNN", "GRU", "LSTM"):
        batch = [given[0 if module.batch_first else 1]] * (len(given) == 3)
        return [(*given[:-1], None), *[(None, *batch, None)] * (len(ranks) - 1)]
    if name.endswith(("Linear", "Bilinear", "Cell")):
        return [(*given[:-1], None)] * len(ranks)
    if name == "Embedding":
        return [(*given, None)]
    if name == "CTCLoss":
        given = given[1:]
    elif name in ("NLLLoss", "CrossEntropyLoss"):
        given = given[:1] + given[2:]
    elif name == "LinearCrossEntropyLoss":
        given = given[:-1] + (None,) * ranks[0]
    return [given[:rank] for rank in ranks]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ENTRIES)
def test_every_layer_in_pytorchs_database(name):
    entry = ENTRIES[name]
    for training in (True, False):
        torch.manual_seed(0)
        options = {"device": "cpu", "dtype": torch.float64, "requires_grad": True}
        samples = entry.module_inputs_func(entry, training=training, **options)
        for sample in samples[:: math.ceil(len(samples) / 12)]:
            module = built(rl, name, sample, torch.float64, training)
            call = sample.forward_input
            args, kwargs = converted((call.args, call.kwargs), rl, [])
            input = flattened([*args, *kwargs.values()])[name == "Transformer"]
            input.names = tuple("ABCDEFG"[: input.ndim])
            found = named_results(module, *args, **kwargs)
            ranks = list(map(len, found))
            assert found == expected_in_database(name, module, input.names, ranks), sample.desc
            output = flattened(module(*args, **kwargs))[0]
            assert not any(each.has_names() for each in module.state_dict().values())
            if input.requires_grad and output.requires_grad:
                assert rl.autograd.grad(output.sum(), input)[0].names == input.names


IMAGE, SEQUENCE, ROWS = "N=2 C=4 H=4 W=4", "B=2 T=3 E=4", "B=2 C=3"


class Whole(NamedTuple):
    """Stands for a tensor of integers. A real one here would keep names on for the whole suite."""

    dims: str
    count: int
    least: int = 0


NONE = {"reduction": "none"}
# A function, its arguments, and its results' names. A string with "=" stands for a tensor.
CALLS = [
    (F.conv1d, ("C=3 W=5", "O=2 C=3 K=2", "_=2"), "O W"),
    (F.conv2d, (IMAGE, "_=2 C=4 _=1 _=1", "O=2"), "N O H W"),
    (F.conv_transpose2d, (IMAGE, "C=4 O=2 _=2 _=2", "O=2"), "N O H W"),
    (rl.convolution, ("N=2 C=3 W=4", "C=3 O=2 _=2", None, 1, 0, 1, True, 0, 1), "N O W"),
    (rl.conv_tbc, ("T=4 B=2 C=3", "K=2 C=3 O=2", "O=2"), "T B O"),
    (F.batch_norm, ("N=2 _=3", "C=3", "C=3", None, None, True), "N _"),
    (F.batch_norm, ("N=2 C=3", None, None, "C=3", "C=3", True), "N C"),
    (F.instance_norm, ("N=2 _=3 W=4", None, None, "C=3"), "N C W"),
    (F.group_norm, (IMAGE, 2, "C=4", "C=4"), "N C H W"),
    (F.layer_norm, (IMAGE, (4, 4), "H=4 W=4", "H=4 W=4"), "N C H W"),
    (F.rms_norm, ("N=2 _=3", (3,), "E=3"), "N E"),
    (rl.native_batch_norm, (IMAGE, "C=4", None, None, None, True, 0.1, 0.1), "N C H W, C, C"),
    (rl.native_layer_norm, (ROWS, (3,), "C=3", None, 0.1), "B C, B C, B C"),
    (rl.native_group_norm, (IMAGE, "C=4", None, 2, 4, 16, 2, 0.1), "N C H W, N _, N _"),
    (F.prelu, (IMAGE, "C=4"), "N C H W"),
    (F.cosine_similarity, (ROWS, "C=3"), "B"),
    (F.embedding_bag, (Whole("B=2 T=3", 5), "V=5 E=4"), "B E"),
    (F.embedding_bag, (Whole("T=3", 5), "V=5 E=4", Whole("B=2", 2)), "B E"),
    (F.one_hot, (Whole(ROWS, 5),), "B C _"),
    (F.grid_sample, (IMAGE, "N=2 Y=3 X=3 P=2"), "N C Y X"),
    (F.affine_grid, ("N=2 P=2 Q=3", (2, 1, 3, 3)), "N _ _ P"),
    (F.interpolate, (IMAGE, (3, 5)), "N C H W"),
    (F.pixel_shuffle, (IMAGE, 2), "N C H W"),
    (F.channel_shuffle, (IMAGE, 2), "N C H W"),
    (F.unfold, (IMAGE, 2), "N _ _"),
    (F.unfold, ("C=2 H=3 W=3", 2), "_ _"),
    (F.fold, ("N=2 K=4 L=4", (3, 3), 2), "N _ _ _"),
    (F.max_unpool1d, ("C=2 W=2", Whole("C=2 W=2", 4), 2), "C W"),
    (F.dropout2d, (IMAGE,), "N C H W"),
    (F.scaled_dot_product_attention, (SEQUENCE,) * 3 + ("T=3 S=3",), "B T E"),
    (F.binary_cross_entropy, ("B=2 _=3", "_=2 C=3", "C=3", None, None, "none"), "B C"),
    (F.cross_entropy, (ROWS, ROWS, "C=3", None, -100, None, "none"), "B"),
    (F.nll_loss, ("_=2 C=3 T=2", Whole("B=2 T=2", 3), "C=3", None, -100, None, "none"), "B T"),
    (F.gaussian_nll_loss, (ROWS, ROWS, "B=2", False, 0.1, "none"), "B C"),
    (nn.TripletMarginLoss(**NONE), (ROWS,) * 3, "B"),
    (nn.TripletMarginWithDistanceLoss(**NONE), (ROWS,) * 3, "B"),
    (nn.CosineEmbeddingLoss(**NONE), (ROWS, ROWS, "B=2"), "B"),
    (nn.MultiMarginLoss(**NONE), (ROWS, Whole("B=2", 3)), "B"),
    (nn.MultiLabelMarginLoss(**NONE), (ROWS, Whole("B=2 L=3", 3)), "B"),
    (nn.CTCLoss(**NONE), ("T=4 B=2 C=3", Whole("B=2 S=1", 2, 1), Whole("B=2", 2, 3), (1, 1)), "B"),
    (rl.cosine_embedding_loss, (ROWS, ROWS, "B=2"), "B"),
    (nn.AdaptiveLogSoftmaxWithLoss(4, 5, [1], 1), ("B=3 E=4", Whole("B=3", 5)), "B,"),
    (nn.AdaptiveLogSoftmaxWithLoss(4, 5, [1], 1).log_prob, ("B=3 E=4",), "B _"),
    (nn.AdaptiveLogSoftmaxWithLoss(4, 5, [1], 1).predict, ("B=3 E=4",), "B"),
    (nn.GRUCell(4, 3), ("B=2 E=4", "B=2 H=3"), "B _"),
    (nn.GRU(4, 3), ("T=3 E=4", "L=1 H=3"), "T _, L _"),
    (nn.RNN(4, 3, batch_first=True), (SEQUENCE, "L=1 B=2 H=3"), "B T _, L B _"),
    (nn.MultiheadAttention(4, 2), ("Q=3 B=2 E=4", "K=2 B=2 E=4", "K=2 B=2 F=4"), "Q B _, B Q K"),
    (nn.MultiheadAttention(4, 2, batch_first=True), (SEQUENCE,) * 3 + ("B=2 T=3",), "B T _, B T _"),
    (nn.TransformerDecoderLayer(4, 2, 4, batch_first=True), (SEQUENCE, "B=2 S=2 E=4"), "B T E"),
    (nn.Flatten(), (IMAGE,), "N _"),
]


def arguments(given):
    given = [T(x.dims, x.count) + x.least if isinstance(x, Whole) else x for x in given]
    return [T(each) if isinstance(each, str) and "=" in each else each for each in given]


def label(value):
    return getattr(value, "__name__", type(value).__name__) if callable(value) else ""


@pytest.mark.parametrize(("function", "given", "expected"), CALLS, ids=label)
def test_results_and_clashes(function, given, expected):
    args = arguments(given)
    check(expected, function, *args)
    # Wherever two operands share a name, those dims are paired. Features need not be.
    tensors = {at: each for at, each in enumerate(args) if isinstance(each, rl.Tensor)}
    for at, tensor in tensors.items():
        others = {name for place, each in tensors.items() if place != at for name in each.names}
        for name in (set(tensor.names) & others) - {None, "E"}:
            with pytest.raises(RuntimeError, match="'Z'"):
                if isinstance(function, nn.MultiheadAttention) and (at, name) == (0, "T"):
                    function(args[0], args[1].rename(T="Z"), *args[2:])  # Queries may differ.
                else:
                    function(*args[:at], tensor.rename(**{name: "Z"}), *args[at + 1 :])


def test_a_convolution_blames_ranks_before_names():
    with pytest.raises(RuntimeError, match="expected an input of 3 or 4 dims"):
        F.conv2d(T(ROWS), T("O=2 C=3 _=1 _=1"))


def test_dims_given_by_name():
    x = T(IMAGE)
    for named, by_position in [
        (F.normalize(x, dim="H"), F.normalize(x, dim=2)),
        (F.glu(x, "W"), F.glu(x, 3)),
        (nn.Softmin("C")(x), nn.Softmin(1)(x)),
        (nn.CosineSimilarity("W")(x[0, 0], x), nn.CosineSimilarity(3)(x[0, 0], x)),
        (nn.Flatten("C", "H")(x), x.flatten(1, 2)),
    ]:
        assert rl.equal(named, by_position)


@pytest.mark.parametrize("sizes", [(("A", 2), ("B", -1)), {"A": 2, "B": 2}])
@pytest.mark.parametrize("dim", ["C", 1])
def test_unflatten(dim, sizes):
    assert nn.Unflatten(dim, sizes)(T(IMAGE)).names == names("N A B H W")


def test_a_clash_leaves_running_statistics_alone():
    norm = nn.BatchNorm1d(3)
    norm.running_mean.rename_("C")
    with pytest.raises(RuntimeError, match="'B' and 'C'"):
        norm(T("C=3 B=3"))
    assert not norm.running_mean.any() and norm.num_batches_tracked == 0
    assert norm(T(ROWS)).names == names("B C")
    assert (norm.running_mean.names, norm.running_var.names) == (("C",), (None,))


def test_attention_masks():
    layer, x, memory = nn.MultiheadAttention(4, 2), T("Q=3 B=3 E=4"), T("K=3 B=3 E=4")
    masks = {"attn_mask": T("Q=3 K=3"), "key_padding_mask": T("B=3 K=3")}
    check("Q B _, B _ Q K", layer, x, memory, memory, average_attn_weights=False, **masks)
    for key, mask in masks.items():
        with pytest.raises(RuntimeError, match="'K'"):
            layer(x, memory, memory, **{key: mask.t()})


def test_a_distance_function_sees_names():
    loss = nn.TripletMarginWithDistanceLoss(distance_function=lambda a, b: (a - b).norm(dim="C"))
    assert loss(T(ROWS), T(ROWS), T(ROWS)) == 1


def test_packed_sequences():
    def run(x, lengths, state):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, final = layer(packed, (state, state))
        return packed.data, rnn.pad_packed_sequence(packed, True)[0], output.data, final

    layer, lengths = nn.LSTM(4, 3), T("B=2", 2) + 2
    check("_ E, _ _ E, _ _, L B _, L B _", run, T(SEQUENCE), lengths, T("L=1 B=2 H=3"))
    with pytest.raises(RuntimeError, match=r"pack_padded_sequence.*'T' and 'B'"):
        rnn.pack_padded_sequence(T("B=2 T=2 E=4"), lengths - 1)
    check("T _ E", rnn.pad_sequence, [T("T=3 E=4"), T("T=2 E=4")])
    check("T E, T E", rnn.unpad_sequence, T(SEQUENCE), lengths, True)


FEATURES = {"in_name": "C", "out_name": "O"}
CONVOLUTIONS = [f"{kind}{rank}d" for kind in ("Conv", "ConvTranspose") for rank in (1, 2, 3)]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("kind", ["Linear", *CONVOLUTIONS])
def test_feature_names(kind, lazy):
    rank = 0 if kind == "Linear" else int(kind[-2])
    sizes = (3, 2, 1)[lazy : 3 if rank else 2]
    layer = getattr(nn, "Lazy" * lazy + kind)(*sizes, **FEATURES)
    x = T(" ".join(["N=4", "C=3", "D=2", "H=2", "W=2"][: rank + 2]))
    with pytest.raises(RuntimeError, match=rf"{kind} of \(C=3, N=4.*'N' and 'C'"):
        layer(x.transpose(0, 1))
    with pytest.raises(RuntimeError, match="'O' would name two dims"):
        layer(x.rename(N="O"))
    assert layer(x).names == x.rename(C="O").names
    assert layer(x[0].rename(None)).names == ("O", *[None] * rank)
    assert repr(layer).endswith("in_name='C', out_name='O')")
    assert pickle.loads(pickle.dumps(layer))(x).names == layer(x).names
    bare = getattr(nn, kind)(*(3, 2, 1)[: 3 if rank else 2])
    bare.load_state_dict(layer.state_dict())
    assert not bare.weight.has_names() and "name" not in repr(bare)
    assert not FEATURES.keys() & vars(bare).keys()
    assert rl.equal(bare(x), layer(x).rename(O=None))


def test_feature_names_are_checked():
    with pytest.raises(RuntimeError, match=r"Linear.*'2d' cannot be a name"):
        nn.Linear(2, 2, out_name="2d")
    with pytest.raises(TypeError, match="string or None"):
        nn.Conv1d(2, 2, 1, in_name=0)
    layer = nn.Linear(3, 3, **FEATURES)
    layer.bias.rename_("P")
    with pytest.raises(RuntimeError, match="'P' and 'O'"):
        layer(T(ROWS))


def test_an_embedding_names_its_features():
    table = nn.Embedding.from_pretrained(T("_=5 _=4"), max_norm=0.1, out_name="E")
    assert repr(table) == "Embedding(5, 4, max_norm=0.1, out_name='E')"
    with pytest.raises(RuntimeError, match="'E' would name two dims"):
        table(T("E=2", 5))
    assert rl.equal(table.weight, T("_=5 _=4"))
    assert table(T(ROWS, 5)).names == names("B C E")
    assert table(rl.tensor(1)).names == ("E",)


def test_assert_close():
    x = T("H=3 W=3")
    rl.testing.assert_close(x.rename(W=None), x.rename(H=None), equal_nan=True)
    with pytest.raises(AssertionError, match="9 of 9 elements"):
        rl.testing.assert_close(x, x + 1)
    for each in (x, x.to("meta")):
        with pytest.raises(RuntimeError, match=r"assert_close of \(H=3, W=3\) and \(W=3, H=3\)"):
            rl.testing.assert_close(each, each.rename("W", "H"))
