"""Figures about runs: counted from their journals as `runs.digests` hands those over, and read back by period."""
