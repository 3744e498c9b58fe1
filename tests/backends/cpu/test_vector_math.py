import os

import numpy as np
import pytest
import scipy.special

import rushlight as rl

EXACT = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos")}
EXACT["erf"] = scipy.special.erf
# Every STRIDE-th float32 is tried. A stride of 1 tries all of them, in a few minutes each.
STRIDE = int(os.environ.get("RUSHLIGHT_TEST_ULP_STRIDE", 4099))
EDGES = [0, np.inf, np.nan, 1, 1e-45, 1.2e-38, 3.4e38, 88.72, 88.73, 103.9, 3.92, np.pi, 1e5]


def floats():
    yield np.array(EDGES + [-each for each in EDGES] + [-0.0], np.float32)
    for start in range(0, 2**32, STRIDE * 2**22):
        bits = np.arange(start, min(start + STRIDE * 2**22, 2**32), STRIDE)
        yield bits.astype(np.uint32).view(np.float32)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.usefixtures("every_target")
def test_error_is_at_most_four_ulp(name):
    worst = 0
    for x in floats():
        got = getattr(rl, name)(rl.tensor(x)).numpy()
        with np.errstate(all="ignore"):
            exact = EXACT[name](x.astype(np.float64))
            rounded = exact.astype(np.float32)
            ordinary = np.isfinite(rounded)
            errors = np.abs(got - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]))
        np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
        np.testing.assert_array_equal(np.signbit(got[x == 0]), np.signbit(rounded[x == 0]))
        assert errors.max(initial=0) <= 4, x[ordinary][errors.argmax()]
        worst = max(worst, errors.max(initial=0))
    print(f"{name}: {worst:.2f} ulp")
