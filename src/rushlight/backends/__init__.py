"""Questions and switches for PyTorch's accelerator libraries, none of which rushlight uses."""

from rushlight.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
