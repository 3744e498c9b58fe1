"""The lazy runtime: pending work, barriers, the plan cache and counters."""
