"""What a staging sink has ready to publish, saved with the watermarks that count on it."""

import os

from msgspec import Struct

from agent.model import Note, SinkError
from agent.state.store import Store


class NoteRecord(Struct):
    lane: str
    owner: str  # marks this lane's temporary data, among that of other lanes and agents
    note: Note | None = None
    published: bool = True


class Notebook:
    """One lane's latest note."""

    def __init__(self, store: Store, lane: str) -> None:
        self._store = store
        self.is_kept = store.directory is not None
        saved = (record for record in store.load(NoteRecord) if record.lane == lane)
        self.record = next(saved, None) or NoteRecord(lane, os.urandom(8).hex())

    def write(self, note: Note | None, *, published: bool) -> None:
        self.record.note, self.record.published = note, published
        self._store.put(self.record.lane, self.record)

    def commit(self) -> None:
        self._store.put(self.record.lane, self.record)  # an earlier commit of it may not have been durable
        if not self._store.commit(durable=True):
            raise SinkError("its files cannot be published until the watermarks can be saved")
