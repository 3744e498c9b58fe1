"""Dtypes, devices, layouts, primitives and graph nodes. Imports no other layer."""
