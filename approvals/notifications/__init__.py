"""Turns the outbox into mail, chat messages and webhooks."""
