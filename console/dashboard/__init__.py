"""The dashboard: what needs a person, and how the agents are doing."""
