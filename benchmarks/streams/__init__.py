"""Measures what a stream adds to the delay of a word, and what open streams hold."""
