import logging
import subprocess
import sys
from zlib import crc32

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from agent.client import ThriftHandler, ThriftWriter
from tests.thrift_structs import decode_struct

FORKING = """
import os, sys, threading
before = set(sys.modules)
from agent.client import ThriftWriter
assert {name.partition(".")[0] for name in set(sys.modules) - before} <= {"agent", *sys.stdlib_module_names}
writer = ThriftWriter(sys.argv[1], "t", max_bytes=2000)
def work(name):
    for number in range(300):
        writer.write(f"{name} {number}")
threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
for thread in threads:
    thread.start()
for name in "de":
    if not os.fork():
        work(name)
        os._exit(0)
assert os.wait()[1] == os.wait()[1] == 0
"""


def decoded(path):
    """By Apache Thrift's own library."""
    file, messages = TBinaryProtocol(TMemoryBuffer(path.read_bytes())), []
    while file.trans.cstringio_buf.tell() < path.stat().st_size:
        messages.append(decode_struct(file.readBinary()))
    return messages


def test_a_writer_rotates_by_rename(tmp_path):
    for numbers in range(20), range(20, 30):
        with ThriftWriter(tmp_path, "t", max_bytes=200) as writer:
            for number in numbers:
                writer.write(bytes([number, 255]), "k", nanos=number)
    live, *rotated = sorted(tmp_path.iterdir())
    assert str(live) == writer.path
    assert [len(path.suffix) for path in rotated] == [14] * 7
    assert sorted((m for path in [*rotated, live] for m in decoded(path)), key=lambda m: m[3]) == [
        {1: b"k", 2: bytes([n, 255]), 3: n, 4: crc32(bytes([n, 255]))} for n in range(30)
    ]


def test_writers_of_one_topic_never_write_to_a_rotated_file(tmp_path):
    with ThriftWriter(tmp_path, "t") as first, ThriftWriter(f"{tmp_path}/", "t") as second:
        for writer in first, second, first:
            writer.write("x")
    assert [len(decoded(path)) for path in tmp_path.iterdir()] == [3]


def test_the_handler_writes_the_formatted_record_and_its_key(tmp_path):
    log = logging.Logger("shop")
    log.addHandler(handler := ThriftHandler(tmp_path, "t"))
    log.warning("%d é", 3, extra={"key": 7})
    handler.close()
    assert [(m[1], m[2]) for m in decoded(*tmp_path.iterdir())] == [(b"7", "3 é".encode())]


def test_threads_and_forks_lose_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", FORKING, tmp_path], check=True, timeout=60)
    messages = [m[2].decode() for path in tmp_path.iterdir() for m in decoded(path)]
    assert sorted(messages) == sorted(f"{name} {number}" for name in "abcde" for number in range(300))
    assert len(list(tmp_path.glob("*.log"))) == 3
