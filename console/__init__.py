"""The Django project: settings, URLs, the command line and the demo."""

# This line tells sayso.name_clashes that the package is Sayso's.
