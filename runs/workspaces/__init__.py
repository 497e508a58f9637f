"""A conversation's files: their snapshots in the database, and the folders in which tools work on them."""
