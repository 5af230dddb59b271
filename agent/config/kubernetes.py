"""Settings for a stream of pods' logs."""

from agent.config.sections import Section
from agent.config.values import Path


class KubernetesConfig(Section, kw_only=True):
    root: Path = "/var/log/pods"
