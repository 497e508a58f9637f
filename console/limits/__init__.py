"""What a request may ask of the web process: its size, its nesting and how often it comes."""
