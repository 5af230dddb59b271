"""Omniture (Adobe Analytics) data feeds."""
