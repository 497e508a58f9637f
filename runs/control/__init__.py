"""What people do to runs: start, pause, resume, cancel, fork and hold them."""
