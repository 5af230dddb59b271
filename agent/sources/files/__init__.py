"""Tailing files through rotation."""
