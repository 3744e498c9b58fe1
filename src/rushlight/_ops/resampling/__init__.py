"""Ops that read an image between its pixels: resizing, and sampling at given points."""
