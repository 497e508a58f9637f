"""Grants: an approver's leave for more calls like the one that they approved, within bounds, in one conversation."""
