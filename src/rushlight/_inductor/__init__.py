"""Private in PyTorch, but scripts that call ``compile`` tune its code generator here."""

from rushlight._inductor import config
