"""The CUDA back end: kernels as CUDA C, cuBLASLt and cuDNN, and repeated plans as CUDA graphs.

Only ``driver``, ``nvrtc``, ``cublas`` and ``cudnn`` call NVIDIA's libraries, loaded on first use.
"""
