"""Loss functions, with one module for each kind of target."""
