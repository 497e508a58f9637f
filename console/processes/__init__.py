"""The long-running parts of a process: the worker with its heartbeat and sweeper, and the web server."""
