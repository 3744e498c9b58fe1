"""Rules of the ops behind layers: convolutions, norms, attention, recurrence and losses.

A loss's rule names its terms, which is what ``reduction="none"`` returns. Their sum has no dims.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.names import Name, Names, matched, replaced, unified, without
from rushlight._names.rules import unify
from rushlight._names.use import Use, names_of, tensors_in


def _convolved(use: Use, transposed: bool) -> Names:
    weight = use.of("weight")
    outputs, inputs = (weight[1], weight[0]) if transposed else weight[:2]
    dim = len(use.names) - len(weight) + 1
    if dim not in (0, 1) or len(use.of("bias")) > 1:
        return ()  # The op will say what is wrong with the ranks.
    matched(use.names[dim], inputs)
    return replaced(use.names, dim, matched(outputs, *use.of("bias")))


def convolution(use: Use) -> Names:
    return _convolved(use, bool(use["transposed"]))


def transposed_convolution(use: Use) -> Names:
    return _convolved(use, True)


def per_channel(use: Use) -> Names:
    """Weight and bias unify with dim 1. Running statistics must only match it."""
    if len(use.names) < 2:
        return use.names
    channel = matched(use.names[1], *use.of("weight"), *use.of("bias"))
    matched(channel, *use.of("running_mean"), *use.of("running_var"))
    return replaced(use.names, 1, channel)


def with_channel_statistics(use: Use) -> list[Names]:
    names = per_channel(use)
    return [names, names[1:2], names[1:2]]


def with_group_statistics(use: Use) -> list[Names]:
    """The op reads its input as ``(N, C, HxW)``, whatever dims it has."""
    names = per_channel(use) if use.shape[:2] == (use["N"], use["C"]) else use.names
    batch = names[0] if use.shape[:1] == (use["N"],) else None
    return [names, (batch, None), (batch, None)]


def embedding(use: Use) -> Names:
    return use.names + use.of("weight")[-1:]


def embedding_bag(use: Use) -> Names:
    """There is a bag for each row of the ids, or else for each offset."""
    ids, weight = use.of("input"), use.of("weight")
    if use["input"].dtype.is_floating_point:  # The older order of the two.
        ids, weight = weight, ids
    ids = unified(ids, use.of("per_sample_weights"))
    return (ids[:-1] or use.of("offsets")) + weight[-1:]


def grid_sample(use: Use) -> Names:
    """The image's places are looked up, and the grid's take over."""
    grid = use.of("grid")
    return (matched(use.names[0], grid[0]), use.names[1], *grid[1:-1])


def affine_grid(use: Use) -> Names:
    """Each row of a matrix gives one coordinate."""
    return (use.names[0], *[None] * use.shape[1], use.names[1])


def _check_mask(mask: Names, batch: Names, queries: Name, keys: Name) -> None:
    """No tensor can have one name twice, so in self-attention a mask's keys go by any name."""
    if keys and keys == queries:
        mask, keys = (*mask[:-1], None), None
    unified((*batch, queries, keys), mask)


def attention(use: Use) -> Names:
    query, key, value = use.of("query"), use.of("key"), use.of("value")
    batch = unified(query[:-2], key[:-2], value[:-2])
    matched(query[-1], key[-1])
    _check_mask(use.of("attn_mask"), batch, query[-2], matched(key[-2], value[-2]))
    return (*batch, query[-2], value[-1])


def _length_and_batch(names: Names, batch_first: bool) -> tuple[Name, Names]:
    """Read the names of ``(length, [batch,] features)``."""
    if len(names) == 2:
        return names[0], ()
    return (names[1], names[:1]) if batch_first else (names[0], names[1:2])


def multi_head_attention(use: Use) -> list[Names]:
    """Name the output and the weights."""
    inputs = [_length_and_batch(use.of(x), use["_batch_first"]) for x in ("query", "key", "value")]
    (queries, *lengths), batches = zip(*inputs)
    static = use.of("static_k")[1:2] + use.of("static_v")[1:2]
    batch, keys = unified(*batches), matched(*(static or lengths))
    _check_mask(use.of("attn_mask"), (), queries, keys)
    if padding := use.of("key_padding_mask"):
        unified((*batch, keys), padding)
    heads = () if use["average_attn_weights"] else (None,)
    return [(*use.names[:-1], None), (*batch, *heads, queries, None if keys == queries else keys)]


def recurrent(use: Use) -> list[Names]:
    """Name the output, and each part of the final state. A packed input has no batch dim."""
    second = use.rest[0] if use.rest else use["batch_sizes"]
    is_packed = getattr(second, "dtype", None) is dtypes.int64
    spelled = ("batch_sizes",) * is_packed + _RECURRENT_PARAMETERS
    given = dict(zip(spelled, use.rest)) | use.given
    states = list(map(names_of, tensors_in([given["hx"]])))
    batch = () if is_packed else _length_and_batch(use.names, given["batch_first"])[1]
    state = unified((*batch, None), *((*each[:-1], None) for each in states))
    return [(*use.names[:-1], None), *[state] * len(states)]


_RECURRENT_PARAMETERS = (
    *("hx", "params", "has_biases", "num_layers"),
    *("dropout", "train", "bidirectional", "batch_first"),
)


def recurrent_cell(use: Use) -> Names:
    rows = [names_of(each)[0] for each in tensors_in([use["input"], use["hx"]])]
    return matched(*rows), None


def unify_rows(use: Use) -> Names:
    """The tensors are paired up element by element, and each row gives one number."""
    return unify(use)[:-1]


def _against_classes(use: Use, scores: Names) -> Names:
    """A target holds a label for each place, or else a probability for each class there."""
    dim, target = min(1, len(scores) - 1), use.of("target")
    if use["target"].dtype.is_floating_point:
        scores, target = unified(scores, target), ()
    matched(scores[dim], *use.of("weight"))
    return unified(without(scores, [dim]), target)


def class_loss(use: Use) -> Names:
    return _against_classes(use, use.names)


def linear_class_loss(use: Use) -> Names:
    classes = unified(use.of("linear_weight")[:-1], use.of("linear_bias"))
    return _against_classes(use, use.names[:-1] + classes)


def gaussian_loss(use: Use) -> Names:
    """A variance with one dim too few lacks the last."""
    var = use.of("var")
    var = (*var, None) if var and len(var) < len(use.names) else var
    return unified(use.names, use.of("target"), var)


def ctc_loss(use: Use) -> Names:
    """Targets that are laid end to end have no batch dim."""
    lengths: Sequence[Names] = use.of("input_lengths"), use.of("target_lengths")
    batches = [use.names[1:-1], use.of("targets")[:-1], *(x for x in lengths if len(x) == 1)]
    return unified(*batches)
