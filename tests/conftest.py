import pytest

import rushlight as rl


@pytest.fixture(params=["auto", "eager", "compiled"])
def every_mode(request):
    """Run the test once in each mode."""
    with rl.lazy.mode(request.param):
        yield request.param


@pytest.fixture
def compiled():
    """Record and compile everything, starting with no pending work and no counts."""
    with rl.lazy.mode("compiled"):
        rl.lazy.mark_step()
        rl.lazy.metrics.reset()
        yield
