from contextlib import closing

from agent.state.store import Store
from agent.telemetry.audit.entries import Ended, Lost, Started, Stored
from agent.telemetry.audit.outbox import Outbox
from agent.telemetry.audit.report import Evidence


def entry(kind, start, end, **more):
    return kind(stream="app", lane="out", file="f", path="/a.log", start=start, end=end, **more)


def saved(entries, store=None, **options):
    outbox = Outbox(store or Store(None), "web1", **options)
    for each in entries:
        outbox.add(each)
        outbox.seal()
    return [line for group in outbox.oldest() for line in group.lines.encode().splitlines()]


def judged(lines, has_expired=False):
    evidence = Evidence(0.0, None)
    for offset, line in enumerate(lines):
        evidence.add(0, offset, line, has_expired)
    return [(each.kind, each.start, each.end) for each in evidence.report().findings]


def chain(count):
    return [entry(Started, 0, 0), *(entry(Stored, n * 10, n * 10 + 10) for n in range(count))]


def test_entries_sent_twice_count_once():
    assert judged(saved(chain(3)) * 2) == []


def test_a_missing_head_is_a_gap_unless_it_has_expired():
    lines = saved(chain(4))
    assert judged(lines[2:]) == [("gap", 0, 10)]
    assert judged(lines[2:], has_expired=True) == [("unverifiable", 0, 10)]
    assert judged([lines[2], lines[4]]) == [("gap", 0, 10), ("gap", 20, 30)]


def test_expiry_does_not_excuse_a_later_hole():
    lines = saved(chain(4))
    assert judged([lines[2], lines[4]], has_expired=True) == [("unverifiable", 0, 10), ("gap", 20, 30)]


def test_the_final_length_shows_a_missing_tail():
    assert judged(saved([*chain(2), entry(Ended, 35, 35)])) == [("gap", 20, 35)]


def test_what_a_lane_had_read_is_not_lost():
    assert judged(saved([*chain(2), entry(Lost, 10, 30, cause="deleted")])) == [("lost", 20, 30)]


def test_the_pile_is_bounded_and_the_drop_is_declared(tmp_path):
    with closing(Store(str(tmp_path))) as store:
        lines = saved([entry(Lost, 0, 0, cause="deleted"), *chain(200)], store, max_bytes=4000)
        store.commit()
    with closing(Store(str(tmp_path))) as store:
        assert saved([], store) == lines
    assert sum(map(len, lines)) < 4000
    assert [kind for kind, _, _ in judged(lines)] == ["unverifiable", "lost", "unverifiable"]
