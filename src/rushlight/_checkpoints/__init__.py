"""Write and read PyTorch's checkpoint format. ``rushlight.serialization`` offers it."""
