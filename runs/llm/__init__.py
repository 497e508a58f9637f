"""Talks to language models: their providers, what they are sent, and what they reply. It imports no engine."""
