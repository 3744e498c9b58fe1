"""Named tensors from a short notation, and a check of names and values together."""

import math

import rushlight as rl


def values(*shape, seed=0):
    """Distinct, repeatable numbers in (-1, 1) that need no random generator."""
    flat = [0.9 * math.sin(1.7 * i + 0.61 * seed + 0.3) for i in range(math.prod(shape))]
    return rl.tensor(flat).reshape(shape)


def parse(names):
    return tuple(None if n == "_" else n for n in names.split())


def make(spec, seed=0):
    """make("N=2 _=3") gives a 2x3 tensor named ('N', None) and its unnamed twin."""
    names, sizes = zip(*(part.split("=") for part in spec.split()))
    plain = values(*map(int, sizes), seed=seed)
    return plain.clone().rename(*parse(" ".join(names))), plain


def named(spec, seed=0):
    return make(spec, seed)[0]


def check(got, names, want):
    """`got` has these names, and the shape, dtype and values of unnamed `want`."""
    assert got.names == parse(names)
    got = got.detach().rename(None)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert rl.allclose(got.double(), want.detach().double(), rtol=1e-4, atol=1e-5)
