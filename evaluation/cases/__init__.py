"""Cases: what one holds, how it is read and written as YAML, and how a run becomes one."""
