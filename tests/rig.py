"""A real file stream and state directory, driven by hand on a clock of the test's own."""

from agent.config.load import build_config
from agent.sources.files.descriptors import Descriptors
from agent.sources.files.discovery import OwnFiles
from agent.sources.files.spool import Spool
from agent.sources.files.stream import FileStream, Shared
from agent.sources.rules import Rules
from agent.state.store import Store


class HandLane:
    """Stores what it is given, unless `stalled`; then it takes one batch and no more."""

    def __init__(self):
        self.records, self.rejects, self.queue = [], [], []
        self.stalled = False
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
