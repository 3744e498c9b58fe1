"""The memory that a tensor and its views share."""

from rushlight._ops.storages import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]


def _load_from_bytes(contents: bytes) -> TypedStorage:
    """What PyTorch's tensors call when plain ``pickle`` loads them."""
    import io

    import rushlight

    return rushlight.load(io.BytesIO(contents))
