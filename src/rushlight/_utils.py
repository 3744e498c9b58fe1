"""The names that PyTorch's tensors look for when plain ``pickle`` loads them under the alias."""

from rushlight._checkpoints.rebuilding import BY_NAME

globals().update(
    (path.removeprefix("torch._utils."), function)
    for path, function in BY_NAME.items()
    if path.startswith("torch._utils.")
)
