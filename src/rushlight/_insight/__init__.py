"""What the profiler, ``explain`` and the trap for non-finite numbers are built on."""
