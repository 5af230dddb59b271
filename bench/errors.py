"""The two ways in which a trial ends without figures."""


class Unsupported(Exception):
    """The shipper has no configuration for this workload."""


class TrialFailed(Exception):
    """The shipper died, stalled, or delivered something other than the log's records."""
