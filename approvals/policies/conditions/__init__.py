"""Conditions: CEL, with stricter values than the library's own runtime.

That runtime calls `"500" == 500` false, cuts text at a NUL, cannot multiply 2.5 by 2 and fails outright on one odd
value that the condition never reads. None of that can be overridden, so the library parses and supplies functions such
as `matches`, while operators are evaluated here.
"""
