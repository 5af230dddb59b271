"""Real servers for tests. Each listens on 127.0.0.1, on a port of its own."""
