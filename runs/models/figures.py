"""Sums of what the journals hold, for the dashboard, the filters and the metrics."""
