"""Reads approvals for the pages and the API. Nothing here changes anything."""
