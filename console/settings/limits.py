"""How much a request may ask."""

from console import environment

DATA_UPLOAD_MAX_MEMORY_SIZE = 5 * 1024 * 1024
FILE_UPLOAD_MAX_MEMORY_SIZE = DATA_UPLOAD_MAX_MEMORY_SIZE  # Or a large body would be spooled to disk, in clear.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
SAYSO_REQUESTS_PER_MINUTE = environment.count("SAYSO_REQUESTS_PER_MINUTE", 12_000)
