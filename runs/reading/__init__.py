"""Finding runs, and reading what their journals say, for the pages and the API alike."""
