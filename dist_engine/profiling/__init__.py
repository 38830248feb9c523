"""Where the time of all ranks goes: a table by operator, and a timeline for a trace viewer."""
