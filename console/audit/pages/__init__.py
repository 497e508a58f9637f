"""The audit trail in the browser. All of it is for admins."""
