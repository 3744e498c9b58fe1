"""Work that reaches every generator and primitive of the CPU back end. It needs no oracle."""

import numpy as np

import rushlight as rl
import rushlight.nn.functional as F

UNARY = """abs floor ceil trunc round sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh erf erfc lgamma sigmoid""".split()  # noqa: SIM905
BINARY = ["maximum", "minimum", "copysign", "fmod", "pow", "atan2", "hypot", "div"]
DTYPES = [rl.bool, rl.uint8, rl.int8, rl.int16, rl.int32, rl.int64]
DTYPES += [rl.float16, rl.bfloat16, rl.float32, rl.float64]


def normal(*shape, dtype=rl.float32):
    values = np.random.default_rng(shape).standard_normal(shape)
    return rl.tensor(values, dtype=dtype)


def functions(dtype):
    x, y = normal(37, dtype=dtype), normal(38, dtype=dtype)[1:]
    return [getattr(rl, name)(x) for name in UNARY] + [getattr(rl, name)(x, y) for name in BINARY]


def conversions():
    x = normal(37).abs() * 20
    return [x.to(each) for each in DTYPES] + [x.to(each).double() for each in DTYPES]


def integers():
    x, y = (normal(37) * 1000).long(), (normal(38)[1:].abs() * 9).long() + 1
    return [x // y, x % y, x << y, x >> y, rl.gcd(x, y), x.int().sum(), x.cumsum(0), x.argmax()]


def products():
    shapes = [(1, 37, 53), (61, 33, 1), (13, 300, 150)]
    pairs = [(normal(rows, depth), normal(depth, columns)) for rows, depth, columns in shapes]
    a, b = pairs[-1]
    reused = [(a * scale) @ b for scale in (1, 2, 3)]
    other_types = [a.to(each) @ b.to(each) for each in (rl.float64, rl.float16, rl.bfloat16)]
    return [(a @ b).relu() for a, b in pairs] + reused + other_types


def with_gradients(function, *shapes):
    leaves = [normal(*shape).requires_grad_() for shape in shapes]
    result = function(*leaves)
    return [result, *rl.autograd.grad(result, leaves, result.detach())]


def attention():
    shapes = (2, 40, 16), (2, 70, 16), (2, 70, 24)
    return with_gradients(lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), *shapes)


def convolution():
    shapes = (2, 5, 9, 8), (20, 5, 3, 3)
    return with_gradients(lambda *x: F.max_pool2d(F.conv2d(*x, padding=1), 2), *shapes)


def rows():
    def loss(table):
        picked = F.layer_norm(table[rl.arange(300) % 50], (301,))  # Enough for several threads.
        return F.cross_entropy(picked, rl.arange(300))

    return with_gradients(loss, (50, 301))


KINDS = {
    "float32": lambda: functions(rl.float32),
    "float64": lambda: functions(rl.float64),
    **{x.__name__: x for x in (conversions, integers, products, attention, convolution, rows)},
}
