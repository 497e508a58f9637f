"""Who may do what: users, roles, groups and tokens, with the keys and the chain that make changes provable."""

# This line tells sayso.name_clashes that the package is Sayso's.
