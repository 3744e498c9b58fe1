"""Random tensor programs: `steps` writes them, and `running` compares libraries on them."""
