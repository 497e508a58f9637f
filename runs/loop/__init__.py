"""The model loop: the workflow that every `Agent` runs."""
