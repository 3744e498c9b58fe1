"""Measure what a piece of work costs, in the runtime's counters."""

import collections
import contextlib

import rushlight as rl


@contextlib.contextmanager
def counted():
    """Yield a Counter that, after the block, has the counts for the block's work alone."""
    counts = collections.Counter()
    rl.lazy.mark_step()
    rl.lazy.metrics.reset()
    yield counts
    rl.lazy.mark_step()
    metrics = rl.lazy.metrics
    counts.update({name: metrics.counter_value(name) for name in metrics.counter_names()})


def runtime_counters():
    """Return the counters that more than recording an op has bumped."""
    return [name for name in rl.lazy.metrics.counter_names() if not name.startswith("lazy::")]


def fallbacks(counts):
    return [name for name in counts if name.startswith("aten::")]
