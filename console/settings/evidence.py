"""Seals and retention."""
