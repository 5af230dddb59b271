"""The progress bar of a single pass. It appears only if the pass takes a while."""

import logging
import time
from typing import TYPE_CHECKING

from agent.daemon.agent import Agent
from agent.daemon.logs import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_APPEAR_SECONDS = 0.4


class ProgressBar(logging.Handler):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent
        self._appear_at = time.monotonic() + _APPEAR_SECONDS
        self._bar: Progress | None = None
        self._logger = logging.getLogger("tailrace")
        self._usual = self._logger.handlers

    def update(self) -> None:
        if time.monotonic() < self._appear_at:
            return
        bar = self._bar = self._bar or self._appear()
        files = [file for stream in self._agent.file_streams for file in stream.roster if file.cursors]
        total = sum(file.record.size for file in files)
        waiting = [lane for lane in self._agent.lanes.values() if lane.stalled_for() > 1]
        state = (
            f"waiting {waiting[0].stalled_for():.0f}s for {printable(waiting[0].key)}"
            if waiting
            else "shipping"
        )
        done = total - sum(file.unstored_bytes for file in files)
        bar.update(bar.task_ids[0], description=state, total=total or None, completed=done, refresh=True)

    def _appear(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(None),
            DownloadColumn(binary_units=True),
            TimeRemainingColumn(),
        )
        bar = Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            expand=True,
            redirect_stdout=False,
        )
        bar.add_task("")
        bar.start()
        self.setFormatter(self._usual[0].formatter)
        self._logger.handlers = [self]
        return bar

    def emit(self, record: logging.LogRecord) -> None:
        assert self._bar
        self._bar.console.print(self.format(record), markup=False, highlight=False, emoji=False)

    def close(self) -> None:
        if self._bar:
            self._logger.handlers = self._usual
            self._bar.stop()
            self._bar = None
        super().close()
