"""Ways to apply a load, each with the figures that it yields."""
