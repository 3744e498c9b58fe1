"""Ops that slide a window over the last dims: convolution, pooling and folding."""
