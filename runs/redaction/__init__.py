"""Hides secrets in whatever is shown or exported."""
