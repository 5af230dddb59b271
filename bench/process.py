"""A shipper's process, and what Linux has counted for it and its descendants."""

import os
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from bench.errors import TrialFailed

STOP_SECONDS = 30


class Process:
    def __init__(self, command: list[str], directory: Path) -> None:
        self._program = os.path.basename(command[0])
        self._output = directory / "output.txt"
        self.started = time.monotonic()
        with self._output.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                cwd=directory,
                env=os.environ | {"TZ": "UTC"},  # so that all agree on a time that names no zone
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def failure(self, what: str) -> TrialFailed:
        last_lines = self._output.read_text(errors="replace").splitlines()[-10:]
        return TrialFailed("\n    ".join([what, *last_lines]))

    def check_alive(self) -> None:
        if self._child.poll() is not None:
            raise self.failure(f"exited with status {self._child.returncode}")

    def cpu_seconds(self) -> float:
        """User and system time so far."""
        return sum(map(_cpu_seconds, self._family()))

    def peak_megabytes(self) -> float:
        """The sum of each process's highest resident size.

        getrusage would not do: its peak survives exec, so it is never below the runner's own size.
        """
        return self._megabytes("VmHWM:")

    def resident_megabytes(self) -> float:
        return self._megabytes("VmRSS:")

    def open_files(self) -> list[str]:
        """What each descriptor refers to."""
        targets = []
        for pid in self._family():
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    targets.append(os.readlink(link))
        return targets

    def stop(self) -> float:
        """Stop it as a service manager would, and return the CPU seconds of its whole life."""
        self.check_alive()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._child.terminate()
        try:
            status = self._child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure(f"still running {STOP_SECONDS} s after SIGTERM") from None
        # Fluent Bit sometimes crashes while it frees its parsers. By then its work is done and counted.
        if status != 0 and self._program == "tailrace":
            raise self.failure(f"exited with status {status} on SIGTERM")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime

    def close(self) -> None:
        if self._child.returncode is None:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def _megabytes(self, field: str) -> float:
        return sum(_status_bytes(pid, field) for pid in self._family()) / 1e6

    def _family(self) -> list[int]:
        """It leads a session, which its descendants share."""
        self.check_alive()
        members = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == self._child.pid:
                    members.append(pid)
        return members


def _cpu_seconds(pid: int) -> float:
    # What clock_getcpuclockid(3) returns. It counts nanoseconds, where /proc's ticks would hide an idle cost.
    own = time.clock_gettime(~pid << 3 | 2)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ended_children = int(fields[13]) + int(fields[14])
    return own + ended_children / os.sysconf("SC_CLK_TCK")


def _status_bytes(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))
