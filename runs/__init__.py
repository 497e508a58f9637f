"""Runs: their journal, the engine that executes them, and their pages and API."""
