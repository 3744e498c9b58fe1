"""Tensors, their storage, the recording of formulas, and the autograd tape."""
