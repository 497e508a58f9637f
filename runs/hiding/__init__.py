"""Keeps secrets out of what is stored, shown or exported."""
