"""The launch log: its format, and what goes into it."""
