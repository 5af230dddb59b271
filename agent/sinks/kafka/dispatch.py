"""Sorting the records of a send by topic and partition. There is no I/O here."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from agent.config.kafka import KafkaConfig
from agent.model import Failure, Parcel, Verdict, pick
from agent.sinks.kafka import errors
from agent.sinks.kafka.backlog import Backlog, Share, Slot
from agent.sinks.kafka.cluster import Layout, TopicError
from agent.sinks.kafka.facts import Facts, own_zone
from agent.sinks.kafka.partitioner import Choice, Keys, Partitioner, Topic, make_partitioner
from agent.sinks.kafka.records import RecordMaker
from agent.sinks.kafka.topics import TopicNamer


class Dispatch:
    """One send. Each record is waiting for its topic's layout, or in a backlog, or refused."""

    def __init__(
        self, parcels: Sequence[Parcel], keys: list[Keys | None], bodies: list[list[bytes]] | None
    ) -> None:
        self.parcels = parcels
        self.keys = keys
        self._bodies = bodies  # None if no record has a key or headers
        self.waiting: dict[str, list[Share]] = {}
        self.troubles: dict[str, str] = {}  # why a topic's records are waiting
        self.backlogs: dict[Slot, Backlog] = {}
        self.refused: list[Failure] = []

    def topics(self) -> set[str]:
        return {*self.waiting, *(topic for (topic, _), backlog in self.backlogs.items() if backlog)}

    def queue(self, slot: Slot, share: Share) -> None:
        if slot not in self.backlogs:
            self.backlogs[slot] = Backlog(slot, self._bodies is not None)
        number, indexes = share
        parcel = self.parcels[number]
        values = pick(parcel.payloads if self._bodies is None else self._bodies[number], indexes)
        self.backlogs[slot].add(share, values, parcel.size if values is parcel.payloads else _size(values))

    def take_back(self, backlog: Backlog) -> None:
        self.waiting.setdefault(backlog.slot[0], []).extend(backlog.give_back())

    def refuse(self, topic: str, reason: str) -> None:
        for share in self.waiting.pop(topic):
            self.refused.append(Failure(*share, Verdict.REFUSED, errors.about(topic, reason)))

    def refuse_keyless(self, backlog: Backlog, reason: str) -> bool:
        """Leave only the records that have a key. Returns whether there were others."""
        before = len(backlog)
        for number, indexes in backlog.give_back():
            keys = self.keys[number]
            if keyless := [index for index in indexes if not keys or keys[index] is None]:
                self.refused.append(Failure(number, keyless, Verdict.REFUSED, reason))
            if keyed := [index for index in indexes if keys and keys[index] is not None]:
                self.queue(backlog.slot, (number, keyed))
        return len(backlog) < before

    def trouble(self) -> str:
        held = (backlog.trouble for backlog in self.backlogs.values() if backlog)
        return next(held, "") or next(iter(self.troubles.values()), "")

    def forget_troubles(self) -> None:
        self.troubles.clear()
        for backlog in self.backlogs.values():
            backlog.trouble = ""

    def failures(self, trouble: str) -> list[Failure]:
        """All that was not accepted. `trouble` is the reason for what has none of its own."""
        failures = self.refused.copy()
        for topic, shares in self.waiting.items():
            reason = errors.about(topic, self.troubles.get(topic, trouble))
            failures += [Failure(*share, Verdict.RETRY, reason) for share in shares]
        for (topic, _), backlog in self.backlogs.items():
            if backlog:
                backlog.fail(len(backlog), Verdict.RETRY, errors.about(topic, backlog.trouble or trouble))
            failures += backlog.failures
        return failures


class Dispatcher:
    """What is kept from one send to the next."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self.expects_keys = bool(config.key_field)  # so that a record without one is the odd one
        self._zone = own_zone(config)
        facts = Facts(config)
        self._namer = TopicNamer(config, facts)
        self._maker = RecordMaker(config, facts)
        self._spare: Partitioner | None = make_partitioner(config)  # so that a bad plug-in stops the start
        # Only topics that exist get one, so stray names do not use up max_topics.
        self._partitioners: dict[str, Partitioner] = {}
        self._views: dict[str, tuple[Layout, Topic]] = {}

    def begin(self, parcels: Sequence[Parcel]) -> Dispatch:
        maker = self._maker
        keys = list(map(maker.keys, parcels))
        self.expects_keys = self.expects_keys or any(keys)
        bodies = list(map(maker.bodies, parcels, keys)) if maker.adds_headers or any(keys) else None
        dispatch = Dispatch(parcels, keys, bodies)
        for number, parcel in enumerate(parcels):
            for topic, indexes in self._namer.split(parcel).items() if parcel.payloads else ():
                if topic is None:
                    reason = f"{self._config.topic} gives no valid topic name for this record"
                    dispatch.refused.append(Failure(number, indexes, Verdict.REFUSED, reason))
                else:
                    dispatch.waiting.setdefault(topic, []).append((number, indexes))
        return dispatch

    def place(self, dispatch: Dispatch, layouts: Mapping[str, Layout | TopicError]) -> None:
        """Move the waiting records to their partitions' backlogs, as far as the layouts allow."""
        for (topic, partition), backlog in dispatch.backlogs.items():
            if backlog and self._must_leave(topic, partition, layouts[topic]):
                dispatch.take_back(backlog)
        for topic in list(dispatch.waiting):
            layout = layouts[topic]
            if isinstance(layout, TopicError):
                if self._is_missing(topic, layout):
                    dispatch.refuse(topic, str(layout))
                else:
                    dispatch.troubles[topic] = str(layout)
            elif topic in self._partitioners or len(self._partitioners) < self._config.max_topics:
                self._spread(dispatch, self._view(topic, layout))
            else:
                dispatch.refuse(topic, f"max_topics is {self._config.max_topics}, and so many are in use")

    def _must_leave(self, topic: str, partition: int, layout: Layout | TopicError) -> bool:
        if isinstance(layout, TopicError):
            return self._is_missing(topic, layout)
        return self._config.prefers_zone and partition not in self._view(topic, layout).local

    def _is_missing(self, topic: str, error: TopicError) -> bool:
        """Whether it is the record that is wrong, rather than the cluster or the configuration."""
        if error.code == errors.NOT_AUTHORIZED:
            # A cluster with ACLs says this of a topic that does not exist, and a line can name any.
            return bool(self._config.topic_fields()) and topic not in self._partitioners
        return self._config.derives_topic and error.code in errors.NO_SUCH_TOPIC

    def _view(self, topic: str, layout: Layout) -> Topic:
        if topic not in self._views or self._views[topic][0] is not layout:
            available = tuple(sorted(layout.leaders))
            local = tuple(each for each in available if self._zone and layout.racks[each] == self._zone)
            self._views[topic] = layout, Topic(topic, layout.partitions, available, local or available)
        return self._views[topic][1]

    def _spread(self, dispatch: Dispatch, topic: Topic) -> None:
        if topic.name not in self._partitioners:
            self._partitioners[topic.name], self._spare = self._spare or make_partitioner(self._config), None
        assign = self._partitioners[topic.name].assign
        choices = []  # all are made before any is acted on, since a plug-in may fail
        for number, indexes in dispatch.waiting[topic.name]:
            keys = dispatch.keys[number]
            chosen = pick(keys, indexes) if keys else [None] * len(indexes)
            choices.append(assign(chosen, dispatch.parcels[number].batch.origin, topic))
        for (number, indexes), choice in zip(dispatch.waiting.pop(topic.name), choices):
            for partition, own in _by_partition(indexes, choice).items():
                dispatch.queue((topic.name, partition), (number, own))


def _size(values: list[bytes]) -> int:
    return sum(map(len, values))


def _by_partition(indexes: Sequence[int], choice: Choice) -> Mapping[int, Sequence[int]]:
    if isinstance(choice, int):
        return {choice: indexes}
    groups = defaultdict(list)
    for index, partition in zip(indexes, choice):
        groups[partition].append(index)
    return groups
