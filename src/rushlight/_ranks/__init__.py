"""What ``distributed`` shares with the launcher and with ``nn.parallel``."""
