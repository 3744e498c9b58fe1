"""Private, but many scripts import ``default_collate`` by this path."""
