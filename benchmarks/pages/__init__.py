"""Times every page and list route on a large installation, while 50 consoles poll."""
