"""Back ends: NumPy reference kernels, machine code for the CPU, and CUDA."""
