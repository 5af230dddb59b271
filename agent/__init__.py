"""Tailrace, a log shipper."""

__version__ = "0.1.0"
