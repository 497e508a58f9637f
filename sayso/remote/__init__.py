"""Tools whose code runs in another program. A failure means "nothing happened" only where that is certain."""
