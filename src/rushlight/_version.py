"""The release number, in a module of its own so that the build can read it."""

VERSION = "0.1.0"
