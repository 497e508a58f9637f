"""The pages of the queue and of one approval."""
