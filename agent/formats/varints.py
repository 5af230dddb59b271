"""The variable-length integer that Avro, Kafka and protobuf share."""


def unsigned_varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def varint(number: int) -> bytes:
    """In zigzag form, of a number that is not negative."""
    return unsigned_varint(number << 1)


def read_unsigned(data: bytes, at: int) -> tuple[int, int]:
    """It and its end. Raises IndexError past the end of the data, and OverflowError past ten bytes."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise OverflowError("a number is too long")
