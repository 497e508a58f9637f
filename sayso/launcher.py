"""The entry point of the `sayso` command. It is outside `console`, because a name clash can hide that package too."""

import sys

from sayso.name_clashes import blocking_clashes


def main() -> None:
    """Run `console.cli`, or else explain the name clash that would break it."""
    if not (clashes := list(blocking_clashes())):
        from console import cli

        cli.main()
    elif sys.argv[1:2] == ["doctor"]:  # Its other checks need Django, which cannot be set up.
        for clash in clashes:
            print(f"{'FAILED':<9}{'packages':<10}{clash.cause}\n{'':<19}Fix: {clash.fix}")
        sys.exit(1)
    else:
        sys.exit(f"sayso: {' '.join(map(str, clashes))}")
