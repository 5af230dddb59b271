"""The typed configuration and its loaders."""
