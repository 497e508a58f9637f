"""The words for each kind of event. `runs.pages.timeline` chooses among them."""
