"""Rotations, crashes and outages at once, and then an account of every line."""
