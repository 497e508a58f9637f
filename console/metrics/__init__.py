"""`/metrics` for Prometheus. It is all read from the database, so every web process gives the same answer."""
