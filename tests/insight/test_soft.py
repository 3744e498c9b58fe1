import warnings

import pytest

from rushlight._insight import soft
from rushlight._insight.soft import set_raises, soft_assert


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(soft, "_warned", set())
    yield
    set_raises(None)


def test_it_returns_the_truth_and_warns_once_for_each_fault():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert soft_assert([0], "fine") is True
        assert [soft_assert(0, name) for name in ("a", "a", "b", "a")] == [False] * 4
    assert [str(each.message)[-3:] for each in caught] == [": a", ": b"]


def test_ever_new_faults_do_not_warn_without_end():
    with pytest.warns(RuntimeWarning) as caught:
        for number in range(1000):
            soft_assert(False, str(number))
    assert len(caught) == len(soft._warned) == 100


@pytest.mark.parametrize("back", [False, None])
def test_the_switch_can_be_set_then_cleared_or_reset(back):
    set_raises(True)
    assert soft_assert(1, "fine") is True
    for _ in range(2):
        with pytest.raises(AssertionError, match="broken"):
            soft_assert(None, "broken")
    set_raises(back)
    with pytest.warns(RuntimeWarning, match="broken"):
        assert soft_assert(None, "broken") is False


def test_clearing_overrides_the_default_and_resetting_restores_it(monkeypatch):
    monkeypatch.setattr(soft, "_RAISES_BY_DEFAULT", True)
    set_raises(False)
    with pytest.warns(RuntimeWarning):
        assert soft_assert(False, "broken") is False
    set_raises(None)
    with pytest.raises(AssertionError):
        soft_assert(False, "broken")
