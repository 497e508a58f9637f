"""What `sayso.testing` hands to a test."""
