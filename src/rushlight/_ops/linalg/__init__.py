"""Linear algebra. Factorizations are fallbacks; their derivatives are ordinary ops."""
