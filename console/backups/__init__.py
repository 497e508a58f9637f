"""Copying a database: to a file, back from one, and from an embedded installation to PostgreSQL."""
