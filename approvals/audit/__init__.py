"""Searches, verifies, seals and exports the record of who allowed what."""
