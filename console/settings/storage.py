"""The database, the broker and the keys."""

from pathlib import Path

from console import environment
from people.refusals import Misconfigured

SAYSO_DATA = Path(environment.text("SAYSO_DATA", ".sayso")).expanduser().resolve()
SAYSO_LEASE_SECONDS = environment.seconds("SAYSO_LEASE_SECONDS", 10, least=0.5)
SAYSO_EMBEDDED = environment.url("SAYSO_DATABASE_URL", "postgresql", "postgres") is None
SAYSO_REDIS_URL = environment.redis_url("SAYSO_REDIS_URL")

SECRET_KEY = environment.text("SAYSO_SECRET_KEY")
_keys = environment.text("SAYSO_ENCRYPTION_KEYS")
SAYSO_KEYS_ARE_GIVEN = bool(_keys)
if SAYSO_EMBEDDED:
    SECRET_KEY = SECRET_KEY or environment.kept_key(SAYSO_DATA / "secret.key")
    _keys = _keys or environment.kept_key(SAYSO_DATA / "encryption.key")
    DATABASES = {"default": environment.sqlite(SAYSO_DATA / "sayso.sqlite3")}
else:
    if missing := [name for name in ("SAYSO_SECRET_KEY", "SAYSO_ENCRYPTION_KEYS") if not environment.text(name)]:
        raise Misconfigured(
            f"On PostgreSQL, {' and '.join(missing)} must be set, the same for every process. "
            "`sayso keys generate` prints a value for either."
        )
    DATABASES = {"default": environment.postgresql(environment.text("SAYSO_DATABASE_URL"), SAYSO_LEASE_SECONDS)}
SAYSO_ENCRYPTION_KEYS = _keys.replace(",", " ").split()
