"""The policy pages, for admins."""
