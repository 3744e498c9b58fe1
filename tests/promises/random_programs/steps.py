"""The kinds of step in a program. Each takes a `Writer`, and adds lines or raises `Unsuitable`."""

import contextlib
import math
from dataclasses import replace

import torch

from . import operands
from .bounds import FLOAT32_ERROR, ULPS, Effect, drift, is_whole, magnitude, repeats, sum_rounding
from .operands import HALVES, dtype_name, has_dims, is_float, is_number, partner, scalar
from .writer import DTYPES, MOST_ELEMENTS, Unsuitable, Writer

WEIGHTS = {}


def write_program(seed, length, variant=0):
    """Return a program of ``length`` steps, followed by reads of all its results."""
    w = Writer(seed, variant)
    for number in range(length):
        for attempt in range(20):
            # Seeded afresh, so that variants which part ways in one step meet again in the next.
            w.choices.seed(f"{seed} {number} {attempt}")
            try:
                w.choices.choices(list(WEIGHTS), list(WEIGHTS.values()))[0](w)
                break
            except Unsuitable:
                continue
    with contextlib.suppress(Unsuitable):
        gradient(w)
    return w.finish()


def step(weight):
    def register(function):
        WEIGHTS[function] = weight
        return function

    return register


@step(3)
def create(w):
    shape = w.choices.sample(w.sizes, w.one_of(*range(len(w.sizes) + 1), len(w.sizes)))
    if w.chance(0.7):
        w.new(shape)
    elif w.chance(0.5):
        w.define(f"torch.full({shape}, {w.numbers.randint(-3, 3)}.0)")
    elif math.prod(shape) <= MOST_ELEMENTS:
        w.define(f"(torch.arange({math.prod(shape)}) % 5).float().view({shape})")


@step(8)
def index_view(w):
    x = w.pick(has_dims)
    w.define(f"{x}[{operands.basic_index(w, w[x].shape)}]", [x])


@step(12)
def shape_view(w):
    x = w.pick()
    shape, dim = list(w[x].shape), w.dim(x)
    size = shape[dim] if shape else 1
    order = w.choices.sample(range(len(shape)), len(shape))
    wider = [w.one_of(2, 3, w.sizes[-1]) if each == 1 else -1 for each in shape]
    method = w.one_of(
        f"transpose({dim}, {w.dim(x)})",
        f"permute({order})",
        f"permute({order[::-1]})",
        f"select({dim}, {operands.position(w, size)})",
        f"reshape({[shape[i] for i in order]})",
        f"reshape({[math.prod(shape[:-1]), *shape[-1:]]})",
        w.one_of("reshape(-1)", "view(-1)", f"flatten({dim})"),
        f"expand({[w.one_of(2, 3)] * (len(shape) < 4) + wider})",
        f"unsqueeze({w.dim(x, 1)})" if len(shape) < 4 else "squeeze()",
        f"chunk({w.one_of(2, 3)}, {dim})[{w.one_of(0, -1)}]",
        f"unbind({dim})[{operands.position(w, size)}]" if size < 100 else "squeeze()",
        w.one_of("detach()", "contiguous()", "diagonal()" if len(shape) > 1 else "squeeze()"),
    )
    w.define(f"{x}.{method}", [x])


@step(3)
def copy(w):
    x = w.pick()
    w.define(f"{x}.{w.one_of('clone()', 'clone()', f'flip({w.dim(x)})')}", [x])


@step(3)
def cast(w):
    x, dtype = w.pick(), w.one_of(*dict.fromkeys(DTYPES), "float32", "float16", "bfloat16")
    operands.check_conversion(w, x, getattr(torch, dtype))
    w.define(f"{x}.to(torch.{dtype})", [x])


def _arithmetic(w, x, operator, grows):
    """Return the right side of ``x operator ...``, the tensors that are used, and the effect."""
    left = w[x]
    if w.chance(0.35):
        number = scalar(w, left, integer=not grows and not left.is_floating_point())
        slope = {"*": abs(number), "/": 1 / abs(number)}.get(operator, 1)
        whole = operator in "+-" or (operator == "*" and number == int(number))
        return repr(number), [x], Effect((slope,), whole=whole)
    y = partner(w, left.shape, grows=grows, dtype=dtype_name(left) if w.chance(0.6) else None)
    right = w[y]
    if torch.result_type(left, right) in HALVES or left.dtype in HALVES:
        operands.check_conversion(w, x, torch.float16)
        operands.check_conversion(w, y, torch.float16)
    if operator in "+-":
        return y, [x, y], Effect()
    a, b = max(magnitude(left), 1), max(magnitude(right), 1)
    if operator == "*":
        return y, [x, y], Effect((b, a), curve=1, whole=is_whole(left) and is_whole(right))
    return f"({y}.abs() + 1)" if _smooth_abs(w, y) else "2", [x, y], _quotient(a)


def _smooth_abs(w, y):
    """Whether ``abs(y) + 1`` is at least one, with a gradient that no small error can flip."""
    return is_float(w[y]) and not (w[y].requires_grad and w.bound(w[y]).error)


def _quotient(numerator):
    return Effect((1, numerator), curve=3, whole=False)


@step(16)
def arithmetic(w):
    x, operator = w.pick(), w.one_of(*"++--***/")
    right, inputs, effect = _arithmetic(w, x, operator, grows=True)
    swapped = operator != "/" and w.chance(0.3)
    w.define(f"{right} {operator} {x}" if swapped else f"{x} {operator} {right}", inputs, effect)


@step(4)
def smooth_function(w):
    x = w.pick(is_float)
    size = magnitude(w[x])
    bounded = Effect(rounds=1, curve=2, whole=False)
    options = [
        (f"-{x}", Effect()),
        (f"{x}.square()", Effect((2 * max(size, 1),), curve=1, whole=is_whole(w[x]))),
        (f"{x}.{w.one_of('tanh', 'sigmoid', 'sin', 'cos')}()", bounded),
        (f"{x}.erf()", replace(bounded, slopes=(2,))),
        (f"({x} * {x} + 1).{w.one_of('sqrt', 'log', 'rsqrt')}()", replace(bounded, slopes=(2,))),
    ]
    if size < 5:
        options.append((f"{x}.exp()", replace(bounded, slopes=(math.exp(size),))))
    code, effect = w.one_of(*options)
    w.define(code, [x], effect)


@step(7)
def abrupt_function(w):
    """An op whose value or derivative jumps, and which so needs exact inputs."""
    x = w.pick(is_number, exact=True)
    if w.chance(0.5):
        low, divisor = w.numbers.randint(0, 2), scalar(w, w[x], integer=True)
        code = w.one_of(
            f"{x}.{w.one_of('abs', 'relu', 'sign', 'floor', 'round')}()",
            f"{x}.clamp({low}, {low + 2})",
            f"{x} {w.one_of('>', '<=', '==')} {low}",
            f"{x}.detach() {w.one_of('%', '//')} {divisor}",
        )
        w.define(code, [x])
        return
    y = partner(w, w[x].shape, dtype=dtype_name(w[x]), exact=True)
    code = w.one_of(
        f"{x} {w.one_of('<', '>=', '==', '!=')} {y}",
        f"torch.{w.one_of('maximum', 'minimum')}({x}, {y})",
        f"({x} > 0) {w.one_of(*'&|^')} ({y} < 1)",
    )
    w.define(code, [x, y], Effect(whole=False))  # A tie halves the gradient.


@step(3)
def choose(w):
    x = w.pick()
    mask = operands.mask(w, w[x].shape)
    if w.chance(0.3):
        w.define(f"{x}.masked_fill({mask}, {scalar(w, w[x], integer=True)})", [x])
    else:
        y = partner(w, w[x].shape, dtype=dtype_name(w[x]))
        w.define(f"torch.where({mask}, {x}, {y})", [x, y])


def _reduced_dims(w, x):
    """Return the arguments of a reduction, and how many elements each result takes in."""
    tensor = w[x]
    if not tensor.ndim or w.chance(0.2):
        return "", tensor.numel()
    dims = w.choices.sample(range(tensor.ndim), min(tensor.ndim, w.one_of(1, 1, 1, 2, 3)))
    written = tuple(dim - tensor.ndim * w.chance(0.5) for dim in dims)
    return f"{written}, keepdim={w.chance(0.5)}", math.prod(tensor.shape[dim] for dim in dims)


@step(8)
def total(w):
    name = w.one_of("sum", "sum", "sum", "mean", "var")
    x = w.pick(lambda tensor: tensor.dtype not in HALVES if name == "sum" else is_float(tensor))
    arguments, count = _reduced_dims(w, x)
    size = magnitude(w[x])
    rounds = sum_rounding([w[x]], count, size)
    if name == "sum":
        effect = Effect((count,), rounds)
    elif name == "mean":
        effect = Effect(rounds=max(rounds / max(count, 1), size), fan=0, whole=False)
    else:
        if count < 2 and w[x].requires_grad:
            raise Unsuitable  # A NaN in a gradient would spread with no bound.
        slope = 8 * max(size, 1)
        effect = Effect((slope,), size * size * drift(count), curve=1, fan=0, whole=False)
    w.define(f"{x}.{name}({arguments})", [x], effect)


@step(5)
def extreme(w):
    name = w.one_of("amax", "amin", "argmax", "argmin", "max", "any")
    x = w.pick(is_number, exact=True)
    along = f"{w.dim(x)}, keepdim={w.chance(0.5)}"
    if name in ("amax", "amin"):
        code = f"{x}.{name}({_reduced_dims(w, x)[0]})"
    elif name == "max":
        code = f"{x}.{w.one_of('max', 'min')}({along}).{w.one_of('values', 'indices')}"
    elif name == "any":
        code = f"({x} > {w.numbers.randint(-4, 3)}.5).{w.one_of('any', 'all')}({along})"
    else:
        code = f"{x}.{name}({w.one_of(along, along, '')})"
    w.define(code, [x], Effect(whole=False))  # Ties share the gradient.


@step(3)
def softmax(w):
    x = w.pick(lambda tensor: is_float(tensor) and magnitude(tensor) < 50)
    dim = w.dim(x)
    count = w[x].shape[dim] if w[x].ndim else 1
    name = w.one_of("softmax", "softmax", "log_softmax")
    # PyTorch keeps one running sum for each vector lane, where the errors of equal terms pile up.
    lanes = 8 if dim in (-1, w[x].ndim - 1) else 1
    summing = max(drift(count), count / lanes / (2 * ULPS))
    relative = summing + magnitude(w[x])  # Subtracting the maximum rounds at the inputs' size.
    scale, fan = (magnitude(w[x].detach().softmax(dim)), 2) if name == "softmax" else (1, count + 1)
    effect = Effect((2 * scale,), relative * scale, curve=2, fan=fan * relative, whole=False)
    w.define(f"{x}.{name}({dim})", [x], effect)


@step(3)
def layer_norm(w):
    x = w.pick(lambda tensor: is_float(tensor) and tensor.ndim and tensor.numel())
    tensor = w[x].detach()
    rank = min(tensor.ndim, w.one_of(1, 1, 2))
    shape = tuple(tensor.shape[-rank:])
    rows = tensor.double().reshape(-1, math.prod(shape))
    scale = (rows.var(1, correction=0).min().item() + 0.1) ** -0.5
    normal = 1 + magnitude(torch.layer_norm(tensor, shape, eps=0.1))
    inputs = [x] + [w.new(shape, dtype_name(tensor)) for _ in range(w.one_of(0, 1, 2, 2))]
    weight = 4 if len(inputs) > 1 else 1
    slopes = (weight * scale * (1 + normal), normal, 1)[: len(inputs)]
    rounds = weight * (scale * magnitude(tensor) + normal * drift(rows.shape[1]))
    effect = Effect(slopes, rounds, curve=3 * scale, fan=rounds, whole=False)
    arguments = ", ".join([x, str(shape), *inputs[1:]])
    w.define(f"torch.nn.functional.layer_norm({arguments}, eps=0.1)", inputs, effect)


def _product_effect(w, inputs, count):
    tensors = [w[name] for name in inputs]
    a, b = (max(magnitude(tensor), 1) for tensor in tensors[:2])
    rounds = sum_rounding(tensors, count + 4, a * b)  # A bias is at most four.
    slopes = (count * b, count * a, 1)[: len(inputs)]
    return Effect(slopes, rounds, curve=1, whole=all(map(is_whole, tensors)))


def _check_product(left_shape, right_shape, count):
    sizes = (max(size, 1) for size in (*left_shape, *right_shape))  # Empty ones can give gigabytes.
    if math.prod(sizes) > MOST_ELEMENTS * 4 * max(count, 1) ** 2:
        raise Unsuitable


@step(5)
def matmul(w):
    x = w.pick(lambda tensor: tensor.ndim and (is_float(tensor) or tensor.dtype == torch.int64))
    left, columns = w[x], min(w.one_of(*w.sizes, 1, 17), 300)
    count = left.shape[-1]

    def suits(right):
        if right.dtype != left.dtype or not right.ndim:
            return False
        batches = operands.common_shape(left.shape[:-2], right.shape[:-2])
        return batches is not None and right.shape[-min(right.ndim, 2)] == count

    shape = w.one_of(
        [count], [count, columns], [count, columns], [*left.shape[:-2], count, columns]
    )
    if left.ndim > 1 and w.chance(0.2):
        y, right = x, f"{x}.mT"
    else:
        y = right = operands.pick_or_new(w, suits, shape, dtype_name(left))
    _check_product(left.shape, w[y].shape, count)
    w.define(f"{x} @ {right}", [x, y], _product_effect(w, [x, y], count))


@step(3)
def linear(w):
    x = w.pick(lambda tensor: tensor.ndim and is_float(tensor))
    count, outputs = w[x].shape[-1], min(w.one_of(*w.sizes, 1, 17), 300)
    _check_product(w[x].shape, (outputs, count), count)
    shapes = [[outputs, count], [outputs]][: w.one_of(1, 2, 2)]
    inputs = [x] + [w.new(shape, dtype_name(w[x])) for shape in shapes]
    code = f"torch.nn.functional.linear({', '.join(inputs)})"
    w.define(code, inputs, _product_effect(w, inputs, count))


@step(4)
def join(w):
    name = w.one_of("cat", "cat", "stack")
    x = w.pick(lambda tensor: 0 < tensor.ndim < 4 and tensor.dtype not in HALVES)
    dim, shape = w.dim(x, extra=name == "stack"), list(w[x].shape)

    def suits(tensor):
        other = list(tensor.shape)
        if name == "cat" and len(other) == len(shape):
            other[dim] = shape[dim]
        return other == shape and tensor.dtype not in HALVES

    fresh = list(shape)
    if name == "cat":
        fresh[dim] = w.one_of(0, 1, 3, shape[dim])
    inputs = [x] + [operands.pick_or_new(w, suits, fresh) for _ in range(w.one_of(1, 1, 2))]
    w.choices.shuffle(inputs)
    w.define(f"torch.{name}([{', '.join(inputs)}], {dim})", inputs)


@step(5)
def gather(w):
    x = w.pick(has_dims)
    shape = list(w[x].shape)
    dim, count = w.dim(x) % len(shape), min(w.one_of(*w.sizes, 1, 3), 100)
    size, shape[dim] = shape[dim], count
    form = w.one_of("gather", "index_select", "index", "index", "mask")
    if math.prod(shape) > MOST_ELEMENTS:
        raise Unsuitable
    if form == "gather":
        code = f"{x}.gather({dim}, {operands.indices(w, shape, size)})"
    elif form == "index_select":
        code = f"{x}.index_select({dim}, {operands.indices(w, [count], size)})"
    elif form == "index":
        code = f"{x}[{':, ' * dim}{operands.indices(w, [count], size, negative=True)}]"
    else:
        code = f"{x}[{operands.mask(w, w[x].shape[: dim + 1])}]"
    if (result := w.evaluate(code)) is not None and not result.is_contiguous():
        code += ".contiguous()"  # Its strides are not promised, and views would depend on them.
    w.define(code, [x], Effect(fan=max(count, 1)))


def _target(w, suits=lambda tensor: True):
    """Return a tensor to write to, and the start of the line that writes it."""
    x = w.pick(lambda tensor: suits(tensor) and (repeats(tensor) == 1 or w.chance(0.2)))
    if w[x].ndim and w.chance(0.4):
        x = w.define(f"{x}[{operands.basic_index(w, w[x].shape)}]")
    if x is None:
        raise Unsuitable
    base = w[x] if w[x]._base is None else w[x]._base
    if x in w.born_untracked and base is not w[x] and base.requires_grad:
        w.emit(f"{x}.grad_fn")  # Until this is read, PyTorch mistakes such a view for a leaf.
    untracked = w.chance(0.85 if base.is_leaf and base.requires_grad else 0.05)
    if repeats(w[x]) > 1 and base.requires_grad and not untracked:
        raise Unsuitable  # PyTorch accepts a fill there, and then its backward pass fails.
    return x, "with torch.no_grad(): " * untracked


@step(9)
def update(w):
    x, start = _target(w, is_number)
    operator = w.one_of(*"++-**", "/" if w[x].is_floating_point() else "-")
    right, inputs, effect = _arithmetic(w, x, operator, grows=False)
    if right in inputs:
        right = operands.apart(w, x, right)
    w.write(f"{start}{x} {operator}= {right}", x, inputs, effect)


@step(6)
def overwrite(w):
    x, start = _target(w)
    if w.chance(0.35):
        number = scalar(w, w[x], integer=not w[x].is_floating_point())
        w.write(start + w.one_of(f"{x}.fill_({number})", f"{x}[...] = {number}", f"{x}.zero_()"), x)
        return
    y = partner(w, w[x].shape, grows=False)
    operands.check_conversion(w, y, w[x].dtype)
    if w[y].requires_grad and not w[x].is_floating_point():
        raise Unsuitable  # Through a view, PyTorch would make an integer tensor require a gradient.
    source = operands.apart(w, x, y)
    w.write(start + w.one_of(f"{x}.copy_({source})", f"{x}[...] = {source}"), x, [y])


@step(4)
def put(w):
    x, start = _target(w, lambda tensor: tensor.ndim and repeats(tensor) == 1)
    if not w[x].ndim:
        raise Unsuitable
    shape = list(w[x].shape)
    dim = w.dim(x) % len(shape)
    if w.chance(0.5):
        index = operands.mask(w, shape[: dim + 1])
        shape = [int(w.evaluate(index).sum()), *shape[dim + 1 :]]
    else:
        size, shape[dim] = shape[dim], min(shape[dim], w.numbers.randint(2, 40))
        index = f"{':, ' * dim}distinct({w.numbers.randrange(1000)}, {size}, {shape[dim]})"
    if w.chance(0.4):
        operator = w.one_of("=", "+=") if is_number(w[x]) else "="
        w.write(f"{start}{x}[{index}] {operator} {scalar(w, w[x], integer=True)}", x, [x])
    else:
        y = partner(w, shape, grows=False, dtype=dtype_name(w[x]))
        w.write(f"{start}{x}[{index}] = {operands.apart(w, x, y, elementwise=False)}", x, [y])


@step(4)
def shift(w):
    """Write a tensor from other elements of itself, which a kernel must read first."""
    x, start = _target(w, lambda tensor: tensor.ndim and is_number(tensor))
    if not w[x].ndim:
        raise Unsuitable
    dim = w.dim(x) % w[x].ndim
    lead, size, by = ":, " * dim, w[x].shape[dim], w.numbers.choice([1, 1, 2, 16, 17])
    early, late = f"{x}[{lead}:-{by}]", f"{x}[{lead}{by}:]"
    pairs = [(early, f"{late}.clone()"), (late, f"{early}.clone()"), (late, f"{early} + 1")]
    pairs += [
        (f"{x}[...]", f"{x}.flip({dim})"),
        (f"{x}[...]", f"{x}[{lead}:1] + 1"),
        (f"{x}[{lead}:{size // 2}]", f"{x}[{lead}{size - size // 2}:]"),
        (f"{x}[{lead}1::2]", f"{x}[{lead}:-1:2]"),
    ]
    if w[x].ndim > 1 and w[x].shape[-1] == w[x].shape[-2]:
        pairs += [(f"{x}[...]", f"{x}.mT + 1")] * 3
    target, source = w.one_of(*pairs)
    effect = Effect((2,), fan=size + 1)
    w.write(f"{start}{target} {w.one_of('=', '=', '+=')} {source}", x, [x], effect)


@step(5)
def gradient(w):
    leaves = {id(w[leaf]) for leaf in w.leaves}
    x = w.pick(lambda tensor: tensor.requires_grad and id(tensor) not in leaves)
    seed = w.data(w[x].shape, dtype_name(w[x]))
    output = w.one_of(f"{x}.sum()", f"({x} * {seed}).sum()", x, x)
    given = seed if output == x else None
    error = w.bound(w[x]).of_gradient(4 * max(repeats(w[x]), 1))
    # A backward pass that fails part of the way leaves gradients that depend on its order.
    trial = f"torch.autograd.grad({output}, [{', '.join(w.leaves)}], {given}, True, False, "
    trial += "allow_unused=True)"
    results = w.evaluate(trial)
    if results is None:
        w.emit(trial)
        return
    reached = [leaf for leaf, result in zip(w.leaves, results) if result is not None]
    if reached and w.chance(0.35):
        call = f"torch.autograd.grad({output}, {w.one_of(*reached)}, {given}, retain_graph=True)"
        # The strides of such a result are not promised, and later views would depend on them.
        if name := w.define(f"{call}[0].clone(memory_format=torch.contiguous_format)"):
            w.add_error(w[name], error)
        return
    inexact = {leaf for leaf in reached if error or not _adds_exactly(w, w[leaf].grad)}
    w.emit(f"{output}.backward({given}, retain_graph={w.chance(0.7)})")
    for leaf in inexact:
        w.add_error(w[leaf].grad, error + FLOAT32_ERROR * magnitude(w[leaf].grad))


def _adds_exactly(w, grad):
    return grad is None or not w.bound(grad).error


@step(1)
def use_gradient(w):
    leaves = [leaf for leaf in w.leaves if w[leaf].grad is not None]
    if not leaves:
        raise Unsuitable
    leaf = w.one_of(*leaves)
    if w.chance(0.7):
        w.define(f"{leaf}.grad")
    else:
        w.emit(f"{leaf}.grad = None")


@step(3)
def drop(w):
    w.drop(w.one_of(*w.live))


@step(4)
def read(w):
    if w.chance(0.3):
        w.emit("barrier()")
    else:
        w.read(w.one_of(*w.live))


@step(1)
def mistake(w):
    """An error, at the call or in pending work, which must leave every other tensor as it was."""
    x = w.pick(lambda tensor: tensor.ndim and tensor.numel())
    if w.is_outdated(x):
        raise Unsuitable  # Of two errors in one line, either may come first.
    size, last = w[x].shape[0], w[x].shape[-1]
    code = w.one_of(
        f"{x}[torch.arange(3) + {size - 2}]",
        f"{x}[torch.arange(3) - {size + 1}]",
        f"{x}.index_select(0, torch.arange(3) + {size - 2})",
        f"({x} != {x}).long() // (torch.arange({last}) - {last - 1})",
        f"{x}[{size}]",
        f"{x}.sum({w[x].ndim})",
        f"{x}.reshape({w[x].numel() + 1})",
        f"{x}.float() @ torch.ones({last + 1})",
    )
    w.read(code)
