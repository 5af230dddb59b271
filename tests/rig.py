"""A real file stream and state directory, driven by hand on a clock of the test's own."""

import bz2
import gzip
import lzma
import os
import sys
import time
from contextlib import contextmanager, suppress

from agent.config.load import build_config
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.discovery import OwnFiles
from agent.sources.files.spool import Spool
from agent.sources.files.stream import FileStream, Shared
from agent.sources.rules import Rules
from agent.state.store import Store
from tests.installation import append

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class HandLane:
    """Stores what it is given, unless `stalled`; then it takes one batch and no more."""

    def __init__(self):
        self.records, self.rejects, self.queue = [], [], []
        self.stalled = self.paused = False
        self.stalled_seconds = 0.0

    @property
    def hungry(self):
        return not self.queue

    has_room = hungry

    def stalled_for(self):
        return self.stalled_seconds if self.stalled else 0.0

    def drain(self):
        while self.queue and not self.stalled:
            batch, position, receipt = self.queue.pop(0)
            self.records += batch.records
            self.rejects += [reject.body.seek(0) or reject.body.read() for reject in batch.rejects]
            receipt.stored(position)


class Rig:
    most_records = None

    def __init__(self, root, lanes=("out",), descriptors=100, spool_bytes=1 << 30, **settings):
        self.logs = root / "logs"
        self.logs.mkdir(exist_ok=True)
        self.log = self.logs / "a.log"
        self.state = root / "state"
        self.lanes = {name: HandLane() for name in lanes}
        self.settings = {"paths": f"{self.logs}/*.log"} | settings
        self.now = 1000.0
        self.stream = None
        self._limits = descriptors, spool_bytes

    @property
    def records(self):
        return self.lanes["out"].records

    @property
    def lost(self):
        return dict(self.stream.roster.lost_bytes)

    @property
    def spool_files(self):
        return list((self.state / "spool").iterdir())

    def stall(self, seconds=0.0):
        self.lanes["out"].stalled, self.lanes["out"].stalled_seconds = True, seconds
        return self

    def release(self):
        self.lanes["out"].stalled = False
        return self.settle().settle(1)

    def deliver(self, batch, position, receipts):
        for name, receipt in receipts.items():
            self.lanes[name].queue.append((batch, position, receipt))

    def start(self):
        sinks = {name: {"type": "stdout"} for name in self.lanes}
        config = build_config({"sinks": sinks, "streams": {"app": self.settings | {"sinks": list(sinks)}}})
        settings = config.streams["app"]
        self.store = Store(str(self.state))
        self.spool = Spool(str(self.state), self._limits[1])
        shared = Shared(self.store, Descriptors(self._limits[0]), self.spool, OwnFiles())
        self.stream = FileStream("app", settings, Rules("app", settings), self, shared)
        self.stream.routings.change({"sinks": list(self.lanes)}, self.lanes)
        self.stream.routings.keep_only(self.lanes)
        self.stream.scan(self.now)
        self.store.started()
        return self

    def turn(self):
        self.stream.turn(self.now)
        for lane in self.lanes.values():
            lane.drain()

    def settle(self, seconds=0.0):
        """Let `seconds` pass, rescan, and run until there is nothing left to do."""
        self.now += seconds
        self.stream.want_scan()
        for _ in range(100_000):
            for lane in self.lanes.values():
                lane.drain()
            if not self.stream.wants_scan and self.stream.next_turn_at() > self.now:
                return self
            if self.stream.wants_scan:
                self.stream.scan(self.now)
            self.turn()
        raise AssertionError("the stream never comes to rest")

    def stop(self):
        self.stream.secure_deleted(float("inf"))
        for lane in self.lanes.values():
            lane.drain()
        self.store.commit()
        self.crash()

    def crash(self):
        for file in self.stream.roster:
            file.close()
        for lane in self.lanes.values():
            lane.queue.clear()
        self.store.close()
        self.stream = None

    def restart(self):
        self.stop()
        return self.start()


def write(path, lines, age=0.0):
    """Append, and date the file `age` seconds back."""
    append(path, lines)
    os.utime(path, (time.time() - age,) * 2)


def rotate(log, keep=9):
    """As logrotate's `create` does."""
    for number in range(keep - 1, 0, -1):
        with suppress(FileNotFoundError):
            os.rename(f"{log}.{number}", f"{log}.{number + 1}")
    log.rename(f"{log}.1")
    log.touch()


def text(lines):
    return b"".join(line + b"\n" for line in lines)


COMPRESSORS = {
    ".gz": gzip.compress,
    ".zst": zstd.compress,
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
}


@contextmanager
def rigs(root):
    """Yields a maker of rigs, which are closed afterwards."""
    made = []

    def make(glob="*.log", **options):
        made.append(Rig(root, paths=f"{root}/logs/{glob}", **options))
        return made[-1]

    yield make
    for rig in made:
        if rig.stream:
            rig.crash()
