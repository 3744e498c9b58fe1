"""Back ends: NumPy reference kernels, and machine code for the CPU."""
