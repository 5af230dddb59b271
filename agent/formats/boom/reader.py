"""Read a Boom file's header and Avro blocks, without I/O. Damage raises BoomError."""

from isal import isal_zlib
from msgspec import Struct

from agent.formats.boom.columns import Columns, decode_records
from agent.formats.boom.datums import BoomError, read_bytes, read_fixed, read_long, read_map
from agent.formats.boom.resolution import Resolved, resolve

__all__ = ["Block", "BoomError", "Columns", "Header", "decode_block", "inflate", "next_block", "read_header"]

MAX_HEADER_BYTES = 1 << 20
MAX_BLOCK_BYTES = 64 << 20
MAX_INFLATED_BYTES = 64 << 20

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_RAW_DEFLATE = -15


class Header(Struct, frozen=True):
    size: int  # the first block starts here
    sync: bytes
    codec: str
    schema: Resolved


class Block(Struct, frozen=True):
    """Places in the data that `next_block` was given."""

    records: int
    start: int  # of the compressed bytes
    stop: int
    end: int  # past the sync marker, where the next block starts


def read_header(data: bytes) -> Header | None:
    """`data` is the start of a file. None if more bytes are needed."""
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise BoomError("not a Boom file")
    head = data[:MAX_HEADER_BYTES]
    try:
        metadata, at = read_map(read_bytes, head, len(_MAGIC))
        sync, size = read_fixed(_SYNC_BYTES, head, at)
    except IndexError:
        if len(head) == MAX_HEADER_BYTES:
            raise BoomError(f"its header is over {MAX_HEADER_BYTES >> 20} MiB") from None
        return None
    codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
    if codec not in ("deflate", "null"):
        raise BoomError(f"its codec is {codec[:20]!r}, not deflate")
    return Header(size, sync, codec, resolve(metadata.get(b"avro.schema", b"")))


def next_block(data: bytes, at: int, header: Header) -> Block | None:
    """The block that starts at `at`. None if it is incomplete."""
    try:
        records, at = read_long(data, at)
        size, start = read_long(data, at)
    except IndexError:
        return None
    if records < 0 or size < 0:
        raise BoomError("a block's length is negative")
    if size > MAX_BLOCK_BYTES:
        raise BoomError(f"a block is over {MAX_BLOCK_BYTES >> 20} MiB")
    stop = start + size
    if stop + _SYNC_BYTES > len(data):
        return None
    if not data.startswith(header.sync, stop):
        raise BoomError("a block does not end in the sync marker")
    return Block(records, start, stop, stop + _SYNC_BYTES)


def inflate(data: bytes, block: Block, header: Header) -> bytes:
    """The block's records, still encoded. Each message is in there as it is."""
    if header.codec == "null":
        return data[block.start : block.stop]
    inflater = isal_zlib.decompressobj(_RAW_DEFLATE)
    try:
        inflated = inflater.decompress(memoryview(data)[block.start : block.stop], MAX_INFLATED_BYTES + 1)
    except isal_zlib.error:  # type: ignore[misc]
        raise BoomError("a block does not inflate") from None
    if len(inflated) > MAX_INFLATED_BYTES:
        raise BoomError(f"a block inflates to over {MAX_INFLATED_BYTES >> 20} MiB")
    if not inflater.eof:
        raise BoomError("a block's compressed data is cut short")
    return inflated


def decode_block(data: bytes, block: Block, header: Header) -> Columns:
    return decode_records(inflate(data, block, header), block.records, header.schema)
