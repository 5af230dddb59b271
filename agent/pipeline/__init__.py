"""Lanes: queueing, retries, acknowledgements and dead letters."""
