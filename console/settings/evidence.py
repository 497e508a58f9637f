"""How often the record is sealed."""

from console import environment

SAYSO_SEAL_SECONDS = environment.seconds("SAYSO_SEAL_SECONDS", 3600, least=1)
