"""The results of one evaluation, and the forms in which they leave it."""
