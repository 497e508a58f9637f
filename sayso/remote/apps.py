"""`app_tools`: the tools of the user's own application. httpx is imported only once it is called."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sayso.exceptions import DefinitionError
from sayso.options import check_type
from sayso.remote.listed import ListedTools, check_names, loader
from sayso.tools import defining

log = logging.getLogger(__name__)


def app_tools(
    url: str,
    *,
    signing_key: str,
    only: Sequence[str] | None = None,
    prefix: str = "",
    headers: Mapping[str, str] | None = None,
    listing_file: str | os.PathLike[str] | None = None,
) -> ListedTools:
    """Return the tools that your application serves at `url` with `sayso_client.serving.Tools`.

    `listing_file` holds a saved listing. It is for where the application does not run, such as in CI.
    """
    from sayso.remote.application import Application

    with defining("app_tools"):
        application = Application(url, signing_key, headers)
        check_type("prefix", prefix, str, "text")
        try:
            listing = loader.get().listing_of(application)
        except DefinitionError as error:
            if listing_file is None:
                raise
            listing = _read(Path(listing_file), error)
        tools = application.tools_in(listing, prefix)
        wanted = list(tools) if only is None else [only] if isinstance(only, str) else only
        check_names("only", wanted, tools)
    return ListedTools({name: tools[name] for name in wanted})


def _read(file: Path, instead_of: DefinitionError) -> bytes:
    try:
        listing = file.read_bytes()
    except OSError as error:
        raise DefinitionError(f"{instead_of} Nor can {file} be read: {error.strerror}.") from None
    log.warning("%s The listing in %s is used.", instead_of, file)
    return listing
