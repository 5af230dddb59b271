"""Wiring and the life of the process."""
