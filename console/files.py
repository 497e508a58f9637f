"""Opens the files that a command is given by name, where `-` is standard input or output. A failure names the file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from sayso.exceptions import Invalid


@contextmanager
def reading(name: str | Path) -> Iterator[BinaryIO]:
    """Open a file for reading, where `-` is standard input. A failure names the file."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            yield file
    except OSError as error:
        raise Invalid(f"{name} cannot be read: {error.strerror}. Check the path.") from None


@contextmanager
def writing(name: str | Path) -> Iterator[None]:
    """Turn an `OSError` from the code that writes a file into `Invalid`, naming the file."""
    try:
        yield
    except OSError as error:
        raise Invalid(f"{name} cannot be written: {error.strerror}.") from None


@contextmanager
def creating(name: str) -> Iterator[BinaryIO]:
    """Open a new file that only its owner can read, and delete it if the writing fails."""
    with writing("stdout" if name == "-" else name), _stdout() if name == "-" else _private(name) as file:
        yield file


@contextmanager
def _stdout() -> Iterator[BinaryIO]:
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        with suppress(OSError):  # Or Python would complain of it again on the way out.
            sys.stdout.close()
        raise


@contextmanager
def _private(name: str) -> Iterator[BinaryIO]:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
    except BaseException:
        Path(name).unlink()
        raise
