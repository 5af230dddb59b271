"""Pods' logs: whose a file is, whether it is wanted, and the labels that go with it."""
