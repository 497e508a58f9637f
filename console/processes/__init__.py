"""The long-running parts of a process: the Celery worker with its heartbeat and sweeper, and the web server."""
