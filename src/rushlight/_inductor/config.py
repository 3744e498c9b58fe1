"""Settings of PyTorch's code generator. Any can be set, and none changes anything."""
