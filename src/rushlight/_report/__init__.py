"""What ``rushlight profile`` shows: a table for the terminal, and one self-contained page."""
