"""Random lives of one log against the simplest model: every line, in order, once unless there was a crash."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.installation import append
from tests.rig import COMPRESSORS, Rig

LANES = "out", "other"
running = precondition(lambda self: self.rig.stream)


class LogLife(RuleBasedStateMachine):
    @initialize(glob=st.sampled_from(["*.log", "a.log*"]))
    def begin(self, glob):
        self.root = Path(tempfile.mkdtemp())
        self.rig = Rig(self.root, LANES, paths=f"{self.root}/logs/{glob}")
        self.rig.log.touch()
        self.rig.start()
        self.lines = []
        self.unwritten = b""  # the rest of a half-written line
        self.extensions = []  # of a.log.1, a.log.2 and so on; None once deleted
        self.crashed = False

    def next_line(self, padding):
        self.lines.append(b"line %d " % len(self.lines) + b"x" * padding)
        return self.lines[-1] + b"\n"

    def generation(self, index):
        return Path(f"{self.rig.log}.{index + 1}{self.extensions[index]}")

    def complete_the_line(self):
        append(self.rig.log, self.unwritten)
        self.unwritten = b""

    def make_way(self):
        self.complete_the_line()
        for index, extension in reversed(list(enumerate(self.extensions))):
            if extension is not None:
                self.generation(index).rename(f"{self.rig.log}.{index + 2}{extension}")
        self.extensions.insert(0, "")
        if self.rig.stream:
            self.rig.stream.want_scan()  # as the directory's event does

    @rule(count=st.sampled_from([1, 2, 30]), padding=st.sampled_from([0, 100, 20_000]))
    def write(self, count, padding):
        self.complete_the_line()
        append(self.rig.log, b"".join(self.next_line(padding) for _ in range(count)))

    @rule(cut=st.integers(1, 12))
    def write_half(self, cut):
        self.complete_the_line()
        line = self.next_line(10)
        append(self.rig.log, line[:cut])
        self.unwritten = line[cut:]

    @rule()
    def rename(self):
        self.make_way()
        self.rig.log.rename(self.generation(0))
        self.rig.log.touch()

    @rule(look_between=st.booleans())
    def copy_and_truncate(self, look_between):
        self.make_way()
        shutil.copyfile(self.rig.log, self.generation(0))
        if look_between and self.rig.stream:
            self.rig.settle()
        os.truncate(self.rig.log, 0)

    @rule(index=st.integers(0, 2), extension=st.sampled_from(list(COMPRESSORS)), look_between=st.booleans())
    def compress(self, index, extension, look_between):
        if self.extensions[index : index + 1] == [""]:
            plain = self.generation(index)
            self.extensions[index], status = extension, plain.stat()
            packed = COMPRESSORS[extension](plain.read_bytes())
            for part in packed[: len(packed) // 2], packed[len(packed) // 2 :]:
                append(self.generation(index), part)
                if look_between and self.rig.stream:
                    self.rig.settle()
            os.utime(self.generation(index), ns=(status.st_atime_ns, status.st_mtime_ns))
            plain.unlink()

    @running
    @rule(index=st.integers(0, 2))
    def delete(self, index):
        if index < len(self.extensions) and self.extensions[index] is not None:
            self.rig.settle()  # what the agent never had the chance to open is beyond any promise
            self.generation(index).unlink()
            self.extensions[index] = None
            self.rig.settle()

    @running
    @rule()
    def work(self):
        self.rig.settle()

    @running
    @rule()
    def read_once_without_a_scan(self):
        self.rig.stream.notice([str(self.rig.log)])
        self.rig.turn()

    @running
    @rule()
    def commit(self):
        self.rig.store.commit()

    @rule(lane=st.sampled_from(LANES), stalled=st.booleans())
    def stall(self, lane, stalled):
        self.rig.lanes[lane].stalled = stalled

    @running
    @rule(crash=st.booleans())
    def stop(self, crash):
        self.crashed |= crash
        self.rig.crash() if crash else self.rig.stop()

    @precondition(lambda self: not self.rig.stream)
    @rule()
    def start(self):
        self.rig.start()

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        try:
            self.complete_the_line()
            for lane in self.rig.lanes.values():
                lane.stalled = False
            (self.rig if self.rig.stream else self.rig.start()).settle().settle(1)
            expected = [(line[:12], len(line)) for line in self.lines]
            for lane in self.rig.lanes.values():
                got = [(record[:12], len(record)) for record in lane.records]
                assert (list(dict.fromkeys(got)) if self.crashed else got) == expected
            assert self.crashed or not self.rig.stream.problems()
            assert not list((self.rig.state / "spool").iterdir())
        finally:
            if self.rig.stream:
                self.rig.crash()
            shutil.rmtree(self.root)


TestLogLife = LogLife.TestCase
TestLogLife.settings = settings(stateful_step_count=40, report_multiple_bugs=False)
