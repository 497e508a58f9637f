"""Drills: a case is played once undisturbed, and then once under each fault that could strike it."""
