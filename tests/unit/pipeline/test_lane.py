"""The lane against a scripted sink, for the orders of events that no server gives on demand."""

import asyncio

from agent.model import Batch, Failure, Origin, Parcel, Position, Sink, SinkError, Verdict
from agent.pipeline.lane import Lane
from agent.state.dead_letters import DeadLetters, letter_files, read_letters


class Scripted(Sink):
    def __init__(self, judge=lambda records: {}, failing_stores=0):
        self.judge, self.failing_stores = judge, failing_stores
        self.accepted, self.stored, self.sends = [], [], 0

    async def send(self, parcels):
        self.sends += 1
        verdicts = self.judge([payload for parcel in parcels for payload in parcel.payloads])
        failures = []
        for number, parcel in enumerate(parcels):
            for index, payload in enumerate(parcel.payloads):
                if payload in verdicts:
                    failures.append(Failure(number, [index], verdicts[payload], "scripted"))
                else:
                    self.accepted.append(payload)
        return failures

    async def store(self):
        accepted, self.accepted = self.accepted, []
        self.failing_stores -= 1
        if self.failing_stores >= 0:
            raise SinkError("scripted")
        self.stored += accepted


class Upstream:
    """Delivers one batch for each list of records, and again after a rewind."""

    def __init__(self, sink, state_dir, batches):
        self.sink, self.batches = sink, batches
        self.lane = Lane("lane", sink, DeadLetters(str(state_dir), 1 << 30), self)
        self.watermark, self.stored_at_ack = 0, []

    def wake(self):
        pass

    def rewind(self, lane):
        for number, records in list(enumerate(self.batches, 1))[self.watermark :]:
            batch = Batch(Origin("app", "id", "path"), 0, 0, records, list(range(len(records))).copy, 0.0)
            parcel = Parcel(batch, range(len(records)), records, sum(map(len, records)))
            self.lane.put(parcel, self, Position(number, number))

    def stored(self, position):
        self.watermark = position.offset
        self.stored_at_ack.append(list(self.sink.stored))
        if self.watermark == len(self.batches):
            self.lane.close()

    def run(self):
        async def main():
            self.rewind("lane")
            await asyncio.wait_for(self.lane.run(), 20)

        asyncio.run(main())
        return self


def letters(state_dir):
    return [
        body.read(letter.length)
        for path in letter_files(str(state_dir))
        for letter, body in read_letters(path)
    ]


def test_only_failed_records_are_retried_and_the_watermark_waits_for_them(tmp_path):
    verdicts = [{b"b": Verdict.RETRY, b"c": Verdict.REFUSED}, {b"b": Verdict.RETRY}, {}]
    run = Upstream(Scripted(lambda records: verdicts.pop(0)), tmp_path, [[b"a", b"b"], [b"c", b"d"]]).run()
    assert run.stored_at_ack == [[b"a", b"d", b"b"]]
    assert letters(tmp_path) == [b"c"]
    assert +run.lane.ledger.totals == {
        ("app", "read"): 4,
        ("app", "delivered"): 3,
        ("app", "dead_lettered"): 1,
    }


def test_f36_a_limit_at_the_server_is_found_by_halving_and_only_the_large_record_is_refused(tmp_path):
    def judge(records):
        return dict.fromkeys(records, Verdict.TOO_LARGE) if sum(map(len, records)) > 10_000 else {}

    small = [b"%09d" % number for number in range(4000)]
    sink = Scripted(judge)
    Upstream(sink, tmp_path, [[*small[:1500], b"x" * 20_000, *small[1500:2000]], small[2000:]]).run()
    assert (sink.stored, letters(tmp_path)) == (small, [b"x" * 20_000])
    assert sink.sends < 20


def test_what_was_accepted_but_not_stored_is_sent_again(tmp_path):
    run = Upstream(Scripted(failing_stores=2), tmp_path, [[b"a"], [b"b"]]).run()
    assert run.stored_at_ack == [[b"a", b"b"]]
    assert +run.lane.ledger.totals == {("app", "read"): 2, ("app", "delivered"): 2}


def test_a_sink_that_hangs_is_cancelled_and_tried_again(tmp_path):
    class HangsOnce(Scripted):
        deadline, hung = 0.01, False

        async def send(self, parcels):
            if not self.hung:
                self.hung = True
                await asyncio.Future()
            return await super().send(parcels)

    assert Upstream(HangsOnce(), tmp_path, [[b"a"]]).run().sink.stored == [b"a"]
