import pytest

from agent.sinks.kafka.sequences import Sequences


@pytest.fixture
def sequences():
    sequences = Sequences()
    sequences.add_producer((7, 0))
    return sequences


def test_each_partition_counts_its_confirmed_records(sequences):
    assert sequences.stamp(0, [b"a", b"b"]) == (7, 0, 0)
    sequences.confirm(0)
    assert sequences.stamp(0, [b"a", b"b"]) == (7, 0, 2)
    assert sequences.stamp(1, [b"c"]) == (7, 0, 0)


def test_a_stamp_is_repeated_only_for_the_same_values(sequences):
    assert sequences.stamp(0, [b"a"]) == sequences.stamp(0, [b"a"]) == (7, 0, 0)
    assert sequences.stamp(0, [b"b"]) is None
    sequences.add_producer((8, 0))
    assert sequences.stamp(0, [b"b"]) == (8, 0, 0)


def test_a_refused_batch_frees_its_stamp_unless_an_earlier_try_may_have_arrived(sequences):
    sequences.stamp(0, [b"a"])
    sequences.withdraw(0)
    assert sequences.stamp(0, [b"b"]) == sequences.stamp(0, [b"b"]) == (7, 0, 0)
    sequences.withdraw(0)
    assert sequences.stamp(0, [b"c"]) is None


def test_a_restart_leaves_other_partitions_their_stamps(sequences):
    sequences.stamp(0, [b"a"])
    unconfirmed = sequences.stamp(1, [b"b"])
    sequences.restart(0)
    sequences.add_producer((8, 0))
    assert sequences.stamp(1, [b"b"]) == unconfirmed


def test_the_producer_is_replaced_before_the_sequence_would_wrap(sequences):
    values = [b""] * 2**20
    highest = 0
    while stamp := sequences.stamp(0, values):
        highest = stamp.sequence + len(values)
        assert highest < 2**31
        sequences.confirm(0)
    assert highest == 2**31 - 2**20
    sequences.add_producer((8, 0))
    assert sequences.stamp(0, values) == (8, 0, 0)
