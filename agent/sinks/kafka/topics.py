"""The topic of each record, where the configured name has placeholders."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agent.config.kafka import PLACEHOLDER, KafkaConfig, is_topic_name
from agent.model import Parcel
from agent.sinks.kafka.facts import Facts


class TopicNamer:
    def __init__(self, config: KafkaConfig, facts: Facts) -> None:
        self._facts = facts
        self._parts = PLACEHOLDER.split(config.topic)  # text, placeholder, text...
        self._fields = config.topic_fields()

    def split(self, parcel: Parcel) -> dict[str | None, Sequence[int]]:
        """The parcel's payloads by topic. Those under None have no valid one."""
        everything = range(len(parcel.payloads))
        if len(self._parts) == 1:
            return {self._parts[0]: everything}
        if not self._fields:
            return {self._name(parcel, ()): everything}
        rows = list(zip(*(map(_as_text, parcel.fields[field]) for field in self._fields)))
        names = {row: self._name(parcel, row) for row in set(rows)}
        found: defaultdict[str | None, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            found[names[row]].append(index)
        return dict(found)

    def _name(self, parcel: Parcel, fields: tuple[str | None, ...]) -> str | None:
        parts, values = self._parts.copy(), iter(fields)
        for place in range(1, len(parts), 2):
            is_field = parts[place].startswith("field:")
            text = next(values) if is_field else self._facts.about(parcel.batch.origin, parts[place])
            if text is None or (is_field and not text):
                return None
            parts[place] = text
        name = "".join(parts)
        # Kafka's own topics start with two underscores.
        return name if is_topic_name(name) and not name.startswith("__") else None


def _as_text(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) else None
