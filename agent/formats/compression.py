"""The compressions that rotation applies."""

import re
import sys
from typing import Protocol

EXTENSIONS = ".gz", ".zst", ".zstd", ".bz2", ".xz"
MAGIC_BYTES = 10
MAX_WINDOW_BYTES = 256 << 20

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
)


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


def compression_of(head: bytes) -> str | None:
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def decompressor(compression: str) -> tuple[Decompressor, type[Exception]]:
    """One for a single member or frame, and the error that it raises for damage."""
    if compression == "gzip":
        from isal import igzip_lib

        return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP), igzip_lib.IsalError  # type: ignore[return-value]
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor(memlimit=MAX_WINDOW_BYTES), lzma.LZMAError
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor(), zstd.ZstdError
