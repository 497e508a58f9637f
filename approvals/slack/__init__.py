"""Deciding in Slack: the messages that people get there, and what their clicks do."""
