"""Chat tokens, with which a customer's browser holds one conversation with one agent."""
