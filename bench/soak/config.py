"""Additions to the configuration that a trial gives Tailrace."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from bench.job import Job
from bench.trial import Trial

Config = dict[str, Any]


def config_path(trial: Trial) -> Path:
    return trial.directory / "tailrace.yaml"


def command(trial: Trial, *words: str) -> list[str]:
    """A command that asks about the trial's agent, and answers in JSON."""
    return [trial.shipper.program or "tailrace", *words, "-c", str(config_path(trial)), "--json"]


def edit(path: Path, change: Callable[[Config], object]) -> None:
    config = yaml.safe_load(path.read_text())
    change(config)
    path.write_text(yaml.safe_dump(config, sort_keys=False))


def amended(trial: Trial, change: Callable[[Config], object]) -> Trial:
    def configure(job: Job) -> list[str]:
        arguments = trial.shipper.configure(job)
        edit(config_path(trial), change)
        return arguments

    return replace(trial, shipper=replace(trial.shipper, configure=configure))
