"""Run one piece of network code on rushlight and on PyTorch, and compare what comes out."""

import numpy as np
import torch
from oracle import assert_values, both_refuse

import rushlight as rl


def normal(*shape, seed=0, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def labels(classes, *shape):
    return np.asarray(np.random.default_rng(shape).integers(classes, size=shape))


def assert_same(ours, theirs, tolerance=2e-5):
    """Compare tensors, or nests of them, in dtype, shape and value."""
    if isinstance(theirs, torch.Tensor):
        assert str(ours.dtype) == str(theirs.dtype)
        assert ours.requires_grad == theirs.requires_grad
        assert_values(ours, theirs, tolerance)
    elif isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()), tolerance)
    elif isinstance(theirs, (list, tuple)):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, tolerance)
    else:
        assert ours == theirs


def agree(program, tolerance=2e-5):
    """``program(library)`` returns the same on both."""
    results = []
    for library in (rl, torch):
        library.manual_seed(0)
        results.append(program(library))
    assert_same(*results, tolerance)


def tensors(library, arguments, requires_grad=False):
    return [
        library.tensor(each, requires_grad=requires_grad and each.dtype.kind == "f")
        if isinstance(each, np.ndarray)
        else each
        for each in arguments
    ]


def functional_agrees(name, *arguments, order=1, tolerance=2e-5, **options):
    """Compare a function's value and its first ``order`` derivatives by positional arrays."""

    def program(library):
        given = tensors(library, arguments, requires_grad=order > 0)
        keywords = dict(zip(options, tensors(library, options.values())))
        leaves = [each for each in given if getattr(each, "requires_grad", False)]
        outputs = [getattr(library.nn.functional, name)(*given, **keywords)]
        found = list(outputs)
        for level in range(order):
            seeds = [library.tensor(normal(*x.shape, seed=9 + level)).to(x.dtype) for x in outputs]
            outputs = library.autograd.grad(
                outputs, leaves, seeds, create_graph=level + 1 < order, materialize_grads=True
            )
            found += outputs
        return [each.detach() for each in found]

    agree(program, tolerance)


def functional_refuses(name, *arguments, **options):
    def program(library):
        keywords = dict(zip(options, tensors(library, options.values())))
        getattr(library.nn.functional, name)(*tensors(library, arguments), **keywords)

    both_refuse(program)
