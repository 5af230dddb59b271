"""Read archives, apart from any running agent."""
