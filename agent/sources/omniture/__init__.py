"""Omniture feeds as they are delivered: files, archives and manifests."""
