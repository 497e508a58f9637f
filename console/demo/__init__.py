"""A small shop with two agents and work waiting, for `sayso demo`."""
