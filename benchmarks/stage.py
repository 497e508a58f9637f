"""A throwaway installation for a benchmark, with durable commits, an admin and a policy file."""

import tempfile
from contextlib import ExitStack, closing, contextmanager

from tests.support.caller import Caller
from tests.support.processes import Installation
from tests.support.services import Postgres, Redis


@contextmanager
def stage(policies, *, production, postgres=None, **variables):
    """Yields an `Installation` with `ada`, an admin's API, and in production its `postgres` and `redis`."""
    with ExitStack() as stack:
        folder, redis = stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-bench-")), None
        if production:
            postgres = postgres or stack.enter_context(closing(Postgres(durable=True)))
            redis = stack.enter_context(closing(Redis()))
            variables |= {"database_url": postgres.create_database(), "redis_url": redis.url}
        site = stack.enter_context(Installation(folder, **variables))
        site.postgres, site.redis = postgres, redis
        site.sayso("migrate")
        (site.folder / "policies.yaml").write_text(policies)
        site.sayso("policy", "import", "policies.yaml")
        site.ada = Caller(site.api_for("ada", "admin"))
        yield site


def print_table(header, rows):
    """As Markdown, so that it can go into the docs as it is."""
    lines = [[str(cell) for cell in line] for line in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]
