"""Read a Thrift struct with Apache's library."""

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer


def decode_struct(data):
    """Values by field id. Strings stay bytes, and inner structs and maps stay encoded."""
    buffer = TMemoryBuffer(data)
    protocol, values = TBinaryProtocol(buffer), {}
    readers = {
        TType.BOOL: protocol.readBool,
        TType.I32: protocol.readI32,
        TType.I64: protocol.readI64,
        TType.STRING: protocol.readBinary,
        TType.LIST: lambda: [
            readers[kind]() for kind, size in [protocol.readListBegin()] for _ in range(size)
        ],
    }
    while (field := protocol.readFieldBegin())[1] != TType.STOP:
        _, kind, number = field
        if kind in readers:
            values[number] = readers[kind]()
        else:
            start = buffer.cstringio_buf.tell()
            protocol.skip(kind)
            values[number] = data[start : buffer.cstringio_buf.tell()]
    assert not buffer.read(1)
    return values
