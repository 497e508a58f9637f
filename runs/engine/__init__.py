"""What a worker does with a run: claim it, replay it, and take each step until it waits or ends."""
