"""The rules by which dim names pass through ops, as pure functions."""
