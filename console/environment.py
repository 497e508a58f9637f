"""Reads the `SAYSO_*` variables, and keeps an embedded installation's keys in its data folder."""

import base64
import ctypes
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from sayso.exceptions import Misconfigured

_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_REDIS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")

keys_can_wait = False
"""Set by the command line until it opens the database, so that a refused command leaves no data folder behind."""


withheld: dict[str, str] = {}
"""Sayso's own variables, once `withhold` has taken them out of the environment."""


def text(name: str, default: str = "") -> str:
    """Return a variable without the space around it, or the default if it is empty."""
    return (withheld.get(name) or os.environ.get(name, "")).strip() or default


def withhold() -> None:
    """Take every `SAYSO_*` variable out of the environment, so that no process that a tool starts inherits one."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        # Unsetting leaves the text where the process was given it, which is what `ps e` and /proc show.
        if address := getenv(os.fsencode(name)):
            ctypes.memset(address, 0, len(ctypes.string_at(address)))
        withheld[name] = os.environ.pop(name)


def seconds(name: str, default: float, *, least: float) -> float:
    try:
        value = float(text(name, str(default)))
    except ValueError:
        value = -1
    if not least <= value <= 86400:
        raise Misconfigured(f"{name} must be a number of seconds from {least} to 86400, not {text(name)!r}.")
    return value


def count(name: str, default: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", given := text(name, str(default))):
        raise Misconfigured(f"{name} must be a whole number of up to nine digits, not {given!r}.")
    return int(given)


def url(name: str, *schemes: str) -> SplitResult | None:
    if not text(name):
        return None
    with suppress(ValueError):
        parts = urlsplit(text(name))
        if parts.scheme in schemes and parts.port != 0:
            return parts
    raise Misconfigured(f"{name} must be an address that starts with {' or '.join(f'{s}://' for s in schemes)}.")


def redis_url(name: str) -> str:
    """Return a Redis URL, or raise `Misconfigured`.

    It is checked here, since kombu passes on any option that it is given and Redis's absence stops no process.
    """
    if (parts := url(name, "redis", "rediss")) is None:
        return ""
    if not re.fullmatch(r"/?[0-9]*", parts.path):
        raise Misconfigured(f"{name} must end with a database number, like redis://127.0.0.1:6379/0.")
    for option, file in parse_qsl(parts.query, keep_blank_values=True):
        if option not in _REDIS_FILES or parts.scheme != "rediss":
            raise Misconfigured(f"{name} takes only the options {', '.join(_REDIS_FILES)}, and only with rediss://.")
        if "\0" in file or not os.access(file, os.R_OK):
            raise Misconfigured(f"{name} gives {file!r} as {option}, and that file cannot be read.")
    return parts.scheme + text(name)[len(parts.scheme) :]


def new_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def kept_key(file: Path) -> str:
    """Return the key in `file`, made on first use.

    Linking a finished file keeps two first starts from making two keys.
    """
    try:
        if not file.exists():
            if keys_can_wait:
                return ""
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
                draft.write(new_key() + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, file)
        return file.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise Misconfigured(
            f"The data folder {file.parent} cannot be used: {error.strerror}. Set SAYSO_DATA to one that you can write."
        ) from None


def sqlite(file: Path) -> dict[str, Any]:
    """Return Django's database settings for an embedded installation."""
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": file,
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }


def postgresql(address: str, lease_seconds: float) -> dict[str, Any]:
    """Return Django's database settings for a PostgreSQL URL."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        scheme, colon, rest = address.partition(":")
        given = conninfo_to_dict(scheme.lower() + colon + rest)
    except (ProgrammingError, UnicodeError):  # Its message may quote the password.
        given = {}
    if not 0 < len(str(given.get("dbname", ""))) < 64:
        raise Misconfigured(
            "SAYSO_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full, "
            "percent-encoded, and with only options that libpq knows."
        )
    database: dict[str, Any] = {"ENGINE": "console.postgresql", "NAME": given.pop("dbname")}
    database |= {part.upper(): given.pop(part, "") for part in ("user", "password", "host", "port")}
    database["IDLE_MILLISECONDS"] = round(max(lease_seconds / 2, 2) * 1000)
    if given.get("sslrootcert", text("PGSSLROOTCERT")) == "system":
        if given.setdefault("sslmode", "verify-full") != "verify-full":
            raise Misconfigured("In SAYSO_DATABASE_URL, sslrootcert=system goes only with sslmode=verify-full.")
        given["sslrootcert"] = _system_certificates()
    database["OPTIONS"] = {
        "connect_timeout": 5,
        # A connection that falls silent, as after a failover, fails in half a minute and not in hours.
        "tcp_user_timeout": 30_000,
        "keepalives_idle": 15,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        **given,
        # The pool's wait between attempts to reconnect doubles without bound, so it is made to start afresh often.
        # The process's twentieth connection is its lifeline.
        "pool": {"min_size": 2, "max_size": 19, "timeout": 10, "reconnect_timeout": 3},
    }
    return database


def _system_certificates() -> str:
    """Return this host's file of trusted authorities. psycopg's own OpenSSL looks in a folder that no host has."""
    import ssl

    usual = (file for file in (ssl.get_default_verify_paths().cafile, *_BUNDLES) if file and Path(file).is_file())
    if found := text("SSL_CERT_FILE") or next(usual, ""):
        return found
    raise Misconfigured(
        "SAYSO_DATABASE_URL has sslrootcert=system, and this host has no certificates to trust. "
        "Install ca-certificates, or give sslrootcert a file."
    )
