"""Template tags with which the pages of runs, which cannot import this package, link to its pages."""
