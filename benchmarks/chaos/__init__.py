"""Runs under random faults, judged by a ledger that Sayso cannot touch."""
