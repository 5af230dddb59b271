"""Change a running agent's configuration, and see that it takes each change."""

import os
import re
import signal
import time
from random import Random

from bench.errors import TrialFailed
from bench.soak.books import status
from bench.soak.config import Config, config_path, edit
from bench.trial import POLL_SECONDS, Trial

PATIENCE_SECONDS = 30

# By type of sink: a key, and two values that are not its default. Short timeouts expire during outages.
_SETTINGS = {
    "kafka": ("compression", ("zstd", "gzip")),
    "elasticsearch": ("bulk_bytes", ("256KiB", "512KiB")),
    "beanstalk": ("request_timeout", ("2s", "20s")),
    "boom": ("roll_age", ("2s", "4s")),
    "file": ("sort_keys", (True, False)),
}
_OUTCOME = re.compile(r"reloaded: .*|the new configuration is refused.*")
_NO_CHANGE = "reloaded: 0 streams and 0 lanes changed"


class Reloads:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._path = config_path(trial)
        self._done = 0
        self._is_watched = True

    def reload(self, random: Random) -> None:
        """One time in five, a configuration with a mistake goes first."""
        if random.random() < 0.2:
            edit(self._path, lambda config: config.update(mistake=True))
            if "refused" not in (outcome := self._outcome()):
                raise TrialFailed(f"a configuration with a mistake was taken: {outcome}")
        edit(self._path, lambda config: self._change(config, random))
        if "refused" in (outcome := self._outcome()) or outcome == _NO_CHANGE:
            raise TrialFailed(f"a change of the configuration was not taken: {outcome}")
        self._is_watched = not self._is_watched

    def _change(self, config: Config, random: Random) -> None:
        config.pop("mistake", None)
        # Off for every other reload, which only the signal can then bring about.
        config["watch_config"] = not self._is_watched
        sinks = list(config["sinks"].values())
        chosen = random.sample(sinks, random.choice((0, 1, 2, len(sinks))))
        for sink in chosen:
            key, (first, second) = _SETTINGS[sink["type"]]
            sink[key] = second if sink.get(key) == first else first
        if not chosen or random.random() < 0.5:
            for stream in config["streams"].values():
                stream["redact"] = [rf"secret{self._done}=\K\S+"]

    def _outcome(self) -> str:
        if not self._is_watched:
            os.kill(status(self._trial)["process"], signal.SIGHUP)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(outcomes := _OUTCOME.findall(agent_log(self._trial))) <= self._done:
            if time.monotonic() > deadline:
                raise TrialFailed(f"no reload within {PATIENCE_SECONDS} s of a change")
            time.sleep(POLL_SECONDS * 10)
        self._done = len(outcomes)
        return str(outcomes[-1])


def agent_log(trial: Trial) -> str:
    return (trial.directory / "output.txt").read_text(errors="replace")
