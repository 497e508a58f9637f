"""Statistics about runs, which are counted from the journals."""
