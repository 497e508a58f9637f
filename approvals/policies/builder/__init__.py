"""Conditions for people who do not write CEL: a list of clauses, of which all or any must hold.

Only the CEL is stored. `conditions.clauses` writes it and reads it back. Here `subjects` lists what a clause can be
about, and `rows` turns what a person chose and typed into a clause.
"""
