"""The delivery channels. Each has `check`, which validates an address, and `send`, which may raise `Undelivered`."""
