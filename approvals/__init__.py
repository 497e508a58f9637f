"""Policies, the queue of things that wait for a person, and decisions."""
