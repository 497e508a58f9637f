"""The real engine in a throwaway database, driven from one thread. Cases, drills and `sayso.testing` run in it."""
