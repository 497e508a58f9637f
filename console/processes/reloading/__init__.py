"""`sayso serve --reload`: a supervisor keeps the port and watches files, and a child serves each version of them."""
