"""The variable-length integer that Avro and Kafka share."""


def varint(number: int) -> bytes:
    """In zigzag form, of a number that is not negative."""
    rest = number << 1
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)
