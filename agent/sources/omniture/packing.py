"""Stream what a file or archive holds. Nothing is ever unpacked to disk."""

import codecs
import gzip
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, cast

from agent.formats.compression import compression_of
from agent.formats.omniture.manifest import MANIFEST_START
from agent.formats.omniture.rows import FeedError

Kind = Literal["rows", "tar", "zip", "manifest"]

HEAD_BYTES = 512
MAX_TABLE_BYTES = 64 << 20  # a header, lookup table, schema or manifest
MAX_MEMBERS = 10_000  # of a tar archive
MAX_MEMBER_HEADER_BYTES = 16 << 10  # its long name or extended attributes

_DAMAGE = (
    EOFError,
    ValueError,
    RecursionError,
    NotImplementedError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_EXTENDED = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)


class _Member(tarfile.TarInfo):
    """tarfile takes an extended header of any size into memory."""

    def _proc_member(self, tar: tarfile.TarFile) -> Any:  # the method that tarfile offers to subclasses
        if self.type in _EXTENDED and self.size > MAX_MEMBER_HEADER_BYTES:
            raise FeedError(f"the header of one of its files is over {MAX_MEMBER_HEADER_BYTES >> 10}KiB")
        return super()._proc_member(tar)  # type: ignore[misc]


def kind_of(head: bytes) -> Kind:
    """By the start of a file, once any gzip is undone."""
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return "zip"
    if head.startswith((b"ustar\0", b"ustar  \0"), 257):
        return "tar"
    return "manifest" if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(MANIFEST_START) else "rows"


def _head(file: IO[bytes]) -> bytes:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return head


def opened(file: IO[bytes]) -> tuple[Kind, IO[bytes]]:
    """What it is, and its content."""
    compression = compression_of(_head(file))
    if compression == "gzip":
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    elif compression:
        raise FeedError(f"it is compressed with {compression}; feeds come as gzip or zip")
    return kind_of(_head(file)), file


def members(file: IO[bytes]) -> Iterator[tuple[str | None, IO[bytes]]]:
    """The base name and content of each. A file that is no archive is its own member, with no name."""
    kind, content = opened(file)
    if kind == "zip":
        with zipfile.ZipFile(content) as archive:
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise FeedError("it is encrypted")
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile inflates the others without a bound.
                    raise FeedError("it is not compressed with deflate, as zipped feeds are")
                if name := posixpath.basename(entry.filename):
                    with archive.open(entry) as member:
                        yield name, member
    elif kind == "tar":
        with tarfile.open(fileobj=content, mode="r:", tarinfo=_Member) as tar:
            for number, info in enumerate(tar, 1):
                if number > MAX_MEMBERS:
                    raise FeedError(f"it holds more than {MAX_MEMBERS} files")
                if info.isfile() and (extracted := tar.extractfile(info)):
                    yield posixpath.basename(info.name), extracted
        while content.read(1 << 20):  # gzip's checksum comes last
            pass
    else:
        yield None, content


def read_table(file: IO[bytes]) -> bytes:
    data = file.read(MAX_TABLE_BYTES + 1)
    if len(data) > MAX_TABLE_BYTES:
        raise FeedError(f"a header, lookup table, schema or manifest is over {MAX_TABLE_BYTES >> 20}MiB")
    return data


@contextmanager
def feed_errors(label: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise FeedError(f"{label}: it is damaged or cut short ({error})") from None
    except OSError as error:
        raise FeedError(f"{label}: {error.strerror or error}") from None
