"""The ways out: each checks an address and sends to it, or raises `Undelivered`."""
