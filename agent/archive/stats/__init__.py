"""Grouped statistics: filter, partition and tally each piece of input, then merge, sort and cut."""
