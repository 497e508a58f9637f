"""Cases, scores and drills."""

# This line tells sayso.name_clashes that the package is Sayso's.
