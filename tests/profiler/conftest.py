import pytest

import rushlight as rl
from rushlight._insight import collector, soft


@pytest.fixture(autouse=True)
def no_lost_data():
    rl.lazy.mark_step()
    soft.set_raises(True)
    yield
    soft.set_raises(None)
    assert collector.current is None
