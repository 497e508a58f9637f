"""Measures what many schedules cost the sweeper and a new run."""
