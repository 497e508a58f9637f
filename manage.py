#!/usr/bin/env python
"""Django's usual entry point. It reaches the same commands as `sayso`."""

from console.cli import main

if __name__ == "__main__":
    main()
