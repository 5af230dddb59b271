"""Translate a Singer configuration directory into our own form. See docs/migrating-from-singer.md."""
