"""Where pickles made by release 0.1 look for the type of ``torch.__version__``."""

from rushlight.torch_version import TorchVersion

__all__ = ["TorchVersion"]
