"""Wait on a condition with a deadline, instead of sleeping and hoping."""

import time


def wait_until(condition, timeout=15.0, what=None, interval=0.01):
    """Return the first true value of `condition()`, or fail the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g}s for {what or condition}")
        time.sleep(interval)
    return value
