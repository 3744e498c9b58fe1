"""Counts of what the runtime did, by name."""

from collections import defaultdict

counts: defaultdict[str, int] = defaultdict(int)
