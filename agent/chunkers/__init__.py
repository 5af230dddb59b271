"""Records to events. No I/O."""
