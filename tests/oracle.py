"""Run one function on rushlight and on PyTorch, and compare everything that comes out."""

import numpy as np
import pytest
import torch

import rushlight as rl


def floats(*shape, dtype=np.float32):
    """Seeded data that depends only on its shape."""
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def agree(function, *arrays, grad=False, tolerance=0.0):
    """Compare ``function(library, *tensors)`` in shape, dtype, value and, if asked, gradient."""
    ours, theirs = (_outcome(library, function, arrays, grad) for library in (rl, torch))
    assert len(ours) == len(theirs)
    for mine, reference in zip(ours, theirs):
        assert str(mine.dtype) == str(reference.dtype)
        assert_values(mine, reference, tolerance)


def assert_values(ours, theirs, tolerance):
    """Compare shapes and elements. Integers and booleans must be equal, whatever the tolerance."""
    assert tuple(ours.shape) == tuple(theirs.shape)
    got, wanted = np.array(ours.tolist()), np.array(theirs.tolist())
    if tolerance and wanted.dtype.kind in "fc":
        np.testing.assert_allclose(got, wanted, tolerance, tolerance)
    else:
        np.testing.assert_array_equal(got, wanted)


def _outcome(library, function, arrays, grad):
    inputs = [library.tensor(x, requires_grad=grad and x.dtype.kind in "fc") for x in arrays]
    results = function(library, *inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    if not grad:
        return results
    loss = 0
    for each in results:
        if each.requires_grad:
            parts = library.view_as_real(each) if each.is_complex() else each
            weights = library.arange(parts.numel()).view(parts.shape) % 5 - 1
            loss = loss + (parts * weights).sum()
    return [*results, *library.autograd.grad(loss, [x for x in inputs if x.requires_grad])]


def both_raise(error, function):
    for library in (torch, rl):
        with pytest.raises(error):
            function(library)


def both_refuse(program):
    """``program(library)`` raises PyTorch's type on rushlight too. Return both types."""
    with pytest.raises(Exception) as expected:
        program(torch)
    with pytest.raises(expected.type) as actual:
        program(rl)
    return actual.type, expected.type
