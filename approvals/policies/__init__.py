"""Policies: an admin's rules, how they are matched, stored, exchanged and edited."""
