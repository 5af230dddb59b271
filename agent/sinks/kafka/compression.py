"""Kafka's codecs, each at a level chosen for CPU time rather than size."""

import sys
from collections.abc import Callable
from typing import NamedTuple

Compress = Callable[[bytes], bytes]


class Codec(NamedTuple):
    attribute: int  # its number in a record batch
    compress: Compress


def _gzip() -> Compress:
    from isal import isal_zlib

    return lambda data: isal_zlib.compress(data, 1, 16 + isal_zlib.MAX_WBITS)


def _snappy() -> Compress:
    import cramjam

    # One unframed block, as librdkafka sends.
    return lambda data: bytes(cramjam.snappy.compress_raw(data))


def _lz4() -> Compress:
    import cramjam

    def compress(data: bytes) -> bytes:
        # Brokers cannot read linked blocks.
        frame = cramjam.lz4.Compressor(level=1, content_checksum=False, block_linked=False)
        frame.compress(data)
        return bytes(frame.finish())

    return compress


def _zstd() -> Compress:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    context = zstd.ZstdCompressor(level=1)
    return lambda data: context.compress(data, context.FLUSH_FRAME)


_CODECS = {"gzip": (1, _gzip), "snappy": (2, _snappy), "lz4": (3, _lz4), "zstd": (4, _zstd)}


def load_codec(name: str) -> Codec | None:
    if name == "none":
        return None
    attribute, load = _CODECS[name]
    return Codec(attribute, load())
