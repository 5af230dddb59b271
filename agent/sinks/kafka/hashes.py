"""Hashes of a key. Each gives a number whose remainder, by the number of partitions, is the partition."""

import zlib
from hashlib import md5 as _md5
from struct import unpack_from

_MASK = 0xFFFFFFFF


def _signed(number: int) -> int:
    return number - (1 << 32) if number >> 31 else number


def _words(key: bytes) -> tuple[tuple[int, ...], bytes]:
    count = len(key) // 4
    return unpack_from(f"<{count}I", key), key[4 * count :]


def murmur2(key: bytes) -> int:
    """As Kafka's Java producer."""
    factor = 0x5BD1E995
    words, rest = _words(key)
    state = 0x9747B28C ^ len(key)
    for word in words:
        word = word * factor & _MASK
        state = (state * factor ^ (word ^ word >> 24) * factor) & _MASK
    if rest:
        state = (state ^ int.from_bytes(rest, "little")) * factor & _MASK
    state = (state ^ state >> 13) * factor & _MASK
    return (state ^ state >> 15) & 0x7FFFFFFF


def _scramble(word: int) -> int:
    word = word * 0xCC9E2D51 & _MASK
    return (word << 15 | word >> 17) * 0x1B873593 & _MASK


def murmur3(key: bytes) -> int:
    """As Singer: the 32-bit hash with seed 0, read as signed, without its sign."""
    words, rest = _words(key)
    state = 0
    for word in words:
        state ^= _scramble(word)
        state = ((state << 13 | state >> 19) * 5 + 0xE6546B64) & _MASK
    state ^= _scramble(int.from_bytes(rest, "little")) ^ len(key)
    state = (state ^ state >> 16) * 0x85EBCA6B & _MASK
    state = (state ^ state >> 13) * 0xC2B2AE35 & _MASK
    return abs(_signed(state ^ state >> 16))


def crc32(key: bytes) -> int:
    """As Singer: read as signed, without its sign."""
    return abs(_signed(zlib.crc32(key)))


def md5(key: bytes) -> int:
    """As Singer, which takes the key for text."""
    digest = _md5(key.decode(errors="replace").encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[:4], "little", signed=True)
