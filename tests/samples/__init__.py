"""Sample arguments for every op in the op table.

A sample is a function of a ``Maker`` that returns ``(args, kwargs)``. In a family's table a key
lists the ops that share a sample, or a list of them, and an op may be under several keys. An op
declared with ``@pointwise`` needs no entry, unless it wants a domain.
"""

import functools
import inspect

from rushlight._ops import elementwise, table
from samples import creating, indexing, layers, linalg, pointwise, reducing, shapes
from samples.maker import Maker, call

__all__ = ["FAMILIES", "FAMILY_OF", "SAMPLES", "Maker", "call", "function_of"]

FAMILIES = {
    "Pointwise": pointwise.POINTWISE,
    "Activations": pointwise.ACTIVATIONS,
    "Lists of tensors": pointwise.FOREACH,
    "Reductions and scans": reducing.REDUCTIONS,
    "Sorting and counting": reducing.SORTING,
    "Views": shapes.VIEWS,
    "Copies": shapes.COPIES,
    "Indexing": indexing.INDEXING,
    "Products and distances": linalg.PRODUCTS,
    "Linear algebra": linalg.FACTORIZATIONS,
    "Fourier transforms": linalg.TRANSFORMS,
    "Convolution and pooling": layers.WINDOWS,
    "Resampling": layers.RESAMPLING,
    "Normalization": layers.NORMALIZATION,
    "Embeddings, attention and recurrence": layers.SEQUENCES,
    "Losses": layers.LOSSES,
    "Factories": creating.FACTORIES,
    "Random": creating.RANDOM,
    "Queries and settings": shapes.QUERIES,
}


def function_of(library, name):
    """Return what ``library`` offers as the op ``name``: a function, or else the method."""
    function = table.OPS[name].function
    if name.startswith("foreach_"):
        name = f"_{name}"
    elif "." not in name and table.functions.get(name) is not function:
        is_functional = table.functionals.get(name) is function
        name = f"nn.functional.{name}" if is_functional else f"Tensor.{name}"
    return functools.reduce(getattr, name.split("."), library)


def _from_signature(entry):
    parameters = inspect.signature(entry.body).parameters.values()
    names = [each.name for each in parameters if each.default is each.empty]
    return lambda t: call(*(t.mask("N C") if name == "condition" else t("N C") for name in names))


def _collect():
    samples, family_of = {}, {}
    for family, rows in FAMILIES.items():
        for names, sample in rows.items():
            for name in names.split():
                assert family_of.setdefault(name, family) == family, f"{name} is in two families"
                samples.setdefault(name, []).extend(sample if type(sample) is list else [sample])
    for name, entry in table.OPS.items():
        if name not in samples and entry.body.__code__.co_filename == elementwise.__file__:
            samples[name], family_of[name] = [_from_signature(entry)], "Pointwise"
    return samples, family_of


SAMPLES, FAMILY_OF = _collect()
