"""Boom archives, written exactly once."""
