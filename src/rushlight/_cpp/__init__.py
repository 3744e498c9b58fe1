"""Compile functions into object files, and write the C++ library that runs them."""
