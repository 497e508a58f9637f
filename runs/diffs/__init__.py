"""Compares texts: lines them up, and lays out the changes to files in pages."""
