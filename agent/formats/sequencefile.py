"""Hadoop SequenceFiles (version 6) whose values are BytesWritable."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO

from agent.formats.compression import Decompressor, decompressor

MAGIC = b"SEQ\x06"
MAX_BYTES = 64 << 20  # of a record or of a block's keys or values, compressed or not
MAX_HEADER_TEXT = 64 << 10
MAX_METADATA = 1000
MAX_BLOCK_RECORDS = 1 << 24

_TEXT = b"org.apache.hadoop.io.Text"
_BYTES = b"org.apache.hadoop.io.BytesWritable"
_CODECS = {
    b"org.apache.hadoop.io.compress.DefaultCodec": "zlib",
    b"org.apache.hadoop.io.compress.DeflateCodec": "zlib",
    b"org.apache.hadoop.io.compress.GzipCodec": "gzip",
    b"org.apache.hadoop.io.compress.BZip2Codec": "bzip2",
    b"org.apache.hadoop.io.compress.ZStandardCodec": "zstd",
}
_INT = struct.Struct(">i")
_SYNC_BYTES = 16
_SYNC_ESCAPE = _INT.pack(-1)
_SYNC_INTERVAL = 100 << 10
_PIECE = 1 << 20


class SequenceFileError(ValueError):
    """The bytes are not a sound SequenceFile, or not one of a kind that is read here."""


class _Cursor:
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def at_most(self, size: int) -> bytes:
        # In pieces, so that memory follows the bytes that are there and not the size that is claimed.
        pieces = []
        while size and (piece := self._read(min(size, _PIECE))):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def take(self, size: int, limit: int = MAX_BYTES) -> bytes:
        if len(data := self.at_most(_within(size, limit))) < size:
            raise SequenceFileError("the SequenceFile is cut short")
        return data

    def fixed(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def variable(self) -> int:
        """Hadoop's VInt: a small number is one byte, and otherwise that byte gives the sign and size."""
        first = int.from_bytes(self.take(1), signed=True)
        if first >= -112:
            return first
        if first >= -120:
            return int.from_bytes(self.take(-112 - first))
        return ~int.from_bytes(self.take(-120 - first))

    def sized(self, limit: int = MAX_BYTES) -> bytes:
        return self.take(self.variable(), limit)


def read_values(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Each record's value, from the bytes that `read` gives. Keys may be of any class, and are skipped."""
    file = _Cursor(read)
    codec, in_blocks = _header(file)
    sync = file.take(_SYNC_BYTES)
    while start := file.at_most(4):
        start += file.take(4 - len(start))
        if start == _SYNC_ESCAPE:
            if file.take(_SYNC_BYTES) != sync:
                raise SequenceFileError("a sync marker differs from the header's")
            if in_blocks:
                yield from _block(file, codec)
        elif in_blocks:
            raise SequenceFileError("a block does not start with a sync marker")
        else:
            size = _within(_INT.unpack(start)[0], MAX_BYTES)
            key_size = _within(file.fixed(), size)
            yield _unwrap(_inflate(file.take(size)[key_size:], codec))


def write_records(records: Iterable[tuple[str, bytes]], sync: bytes) -> Iterator[bytes]:
    """The pieces of an uncompressed file with Text keys. `sync` is 16 random bytes."""
    yield MAGIC + _sized(_TEXT) + _sized(_BYTES) + b"\0\0" + _INT.pack(0) + sync
    since_sync = 0
    for text, value in records:
        if since_sync >= _SYNC_INTERVAL:  # lets Hadoop split the file
            since_sync = 0
            yield _SYNC_ESCAPE + sync
        key = _sized(text.encode(errors="replace"))
        size = len(key) + 4 + len(value)
        since_sync += size
        yield struct.pack(">ii", size, len(key)) + key + _INT.pack(len(value)) + value


def _header(file: _Cursor) -> tuple[str | None, bool]:
    if (magic := file.at_most(len(MAGIC))) != MAGIC:
        if len(magic) == len(MAGIC) and magic[:3] == MAGIC[:3]:
            raise SequenceFileError(f"a SequenceFile of version {magic[3]}; only version 6 is read")
        raise SequenceFileError("not a SequenceFile")
    file.sized(MAX_HEADER_TEXT)
    if (value_class := file.sized(MAX_HEADER_TEXT)) != _BYTES:
        raise SequenceFileError(f"its values are {_shown(value_class)}, not BytesWritable")
    is_compressed, in_blocks = file.take(2)
    codec = None
    if is_compressed and not (codec := _CODECS.get(name := file.sized(MAX_HEADER_TEXT))):
        raise SequenceFileError(f"compressed with {_shown(name)}; zlib, gzip, bzip2 and zstd are read")
    for _ in range(2 * _within(file.fixed(), MAX_METADATA)):
        file.sized(MAX_HEADER_TEXT)
    return codec, bool(in_blocks)


def _block(file: _Cursor, codec: str | None) -> Iterator[bytes]:
    count = _within(file.variable(), MAX_BLOCK_RECORDS)
    file.sized()  # the keys' sizes
    file.sized()  # the keys
    sizes = _Cursor(BytesIO(_inflate(file.sized(), codec)).read)
    values = _Cursor(BytesIO(_inflate(file.sized(), codec)).read)
    for _ in range(count):
        yield _unwrap(values.take(sizes.variable()))
    if sizes.at_most(1) or values.at_most(1):
        raise SequenceFileError("a block holds more records than it says")


def _inflate(data: bytes, codec: str | None) -> bytes:
    if codec is None:
        return data
    inflater: Decompressor | zlib._Decompress
    damage: type[Exception]
    inflater, damage = (zlib.decompressobj(), zlib.error) if codec == "zlib" else decompressor(codec)
    try:
        plain = inflater.decompress(data, MAX_BYTES + 1)
    except damage as error:
        raise SequenceFileError(f"damaged {codec} data: {error}") from None
    if len(plain) > MAX_BYTES:
        raise SequenceFileError(f"a record or block inflates to more than {MAX_BYTES >> 20} MiB")
    if not inflater.eof:
        raise SequenceFileError(f"{codec} data is cut short")
    return plain


def _unwrap(writable: bytes) -> bytes:
    if writable[:4] != _INT.pack(len(writable) - 4):
        raise SequenceFileError("a value is not as long as it says")
    return writable[4:]


def _within(number: int, limit: int) -> int:
    if not 0 <= number <= limit:
        raise SequenceFileError(f"a length of {number} is outside 0 to {limit}")
    return number


def _sized(data: bytes) -> bytes:
    if len(data) < 128:
        return bytes([len(data)]) + data
    width = (len(data).bit_length() + 7) // 8
    return (-112 - width).to_bytes(signed=True) + len(data).to_bytes(width) + data


def _shown(class_name: bytes) -> str:
    return ascii(class_name[:100].decode("latin-1"))
