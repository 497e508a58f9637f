"""Cases, scores and drills."""
