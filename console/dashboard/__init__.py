"""What needs someone, and how the agents are doing."""
