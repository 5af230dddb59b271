from types import SimpleNamespace

from agent.chunkers.tables import TextParser
from agent.config.load import build_config
from agent.daemon.plan import Plan
from agent.model import Batch, Origin, Position
from agent.pipeline.outlet import StreamOutlet


def test_a_record_that_trips_a_fault_is_a_dead_letter_and_its_neighbours_ship(monkeypatch, caplog):
    parse = TextParser.parse

    def faulty(self, records, now):
        if b"poison" in records:
            raise KeyError("poison")
        return parse(self, records, now)

    monkeypatch.setattr(TextParser, "parse", faulty)
    stream = {"paths": "x", "sinks": "out", "default_fields": False}
    plan = Plan(
        build_config({"sinks": {"out": {"type": "stdout", "encoding": "json"}}, "streams": {"app": stream}})
    )
    parcels, outlet = [], StreamOutlet(lambda: None)
    lane = SimpleNamespace(put=lambda parcel, *_: parcels.append(parcel))
    outlet.connect(plan.streams["app"].processor, {}, {"out": lane}, None)
    batch = Batch(Origin("app", "id", "x"), 0, 11, [b"a", b"poison", b"b"], [0, 2, 9].copy, 0.0)
    outlet.deliver(batch, Position(11, 11), {"out": None})
    [parcel] = parcels
    assert parcel.payloads == [b'{"message":"a"}', b'{"message":"b"}']
    assert [(reject.offset, reject.body.read()) for reject in parcel.rejects] == [(2, b"poison")]
    assert "KeyError" in caplog.text and "poison" not in caplog.text
