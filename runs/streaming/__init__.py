"""Carries a model's words from the worker to whoever reads the run's stream, while the reply is being written."""
