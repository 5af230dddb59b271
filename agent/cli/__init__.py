"""The commands. Each imports what it needs when it runs, to keep start-up short."""

import gc

# Imports make many objects and no garbage. At the default of 700, collecting slows every start.
gc.set_threshold(50_000)
