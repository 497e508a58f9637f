"""Who may do what: users, roles, groups and tokens, with the keys and the chain that make changes provable."""
