"""The life of stored data: rotating its keys, erasing it, and cleaning up."""
