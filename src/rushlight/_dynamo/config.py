"""Settings of PyTorch's tracer. Any can be set, and none changes anything."""

suppress_errors = False
cache_size_limit = recompile_limit = 8
