"""Pure functions from recorded calls to an ordered list of fused kernels. Knows no device."""
