import os
import pty
import socket
import subprocess
import sys
import tty

import pytest

from tests.unit.sinks.parcels import ROOT, lines

PRELUDE = """
import asyncio, os, sys, uvloop
from agent.config.schema import FileConfig
from agent.sinks.file import FileSink
from agent.sinks.stdout import StdoutSink
from tests.unit.sinks.parcels import lines, parcel
async def main():
"""
HOSTILE = b"\x1b[2Jred\r\tcaf\xc3\xa9 \xc2\x9b \x9b\x7f\nnext"
BOTH_SINKS = pytest.mark.parametrize("sink", ["StdoutSink()", "FileSink(FileConfig(path='/dev/stdout'))"])


def start(*statements, stdout=subprocess.PIPE):
    script = PRELUDE + "".join(f"    {statement}\n" for statement in statements) + "uvloop.run(main())"
    return subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=stdout, stderr=subprocess.PIPE)


@BOTH_SINKS
def test_a_pipe_gets_the_bytes_as_they_are(sink):
    process = start(f"await {sink}.send([parcel([{HOSTILE}, b'']), parcel([b'last'])])")
    assert process.communicate() == (HOSTILE + b"\n\nlast\n", b"")


@BOTH_SINKS
def test_a_terminal_gets_control_characters_escaped(sink):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    assert start(f"await {sink}.send([parcel([{HOSTILE}])])", stdout=terminal).communicate() == (None, b"")
    assert os.read(screen, 1000).decode() == "\\x1b[2Jred\\x0d\tcafé \\x9b \\x9b\\x7f\nnext\n"
    os.close(screen)
    os.close(terminal)


@BOTH_SINKS
def test_stdout_may_be_a_socket(sink):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert start(f"await {sink}.send([parcel([b'a'])])", stdout=theirs).communicate() == (None, b"")
        assert ours.recv(100) == b"a\n"


@BOTH_SINKS
def test_a_full_pipe_holds_up_neither_the_loop_nor_the_exit_and_stays_blocking(sink):
    with start(
        f"sink = {sink}",
        "task = asyncio.create_task(sink.send([parcel(lines(200_000))]))",
        "await asyncio.wait([task], timeout=0.2)",
        "print(task.cancel(), os.get_blocking(1), file=sys.stderr)",
        "await sink.close()",
    ) as process:
        assert process.wait(timeout=10) == 0
        assert process.stderr.read() == b"True True\n"


def test_a_pipe_that_someone_else_made_non_blocking_loses_nothing():
    process = start("os.set_blocking(1, False)", "await StdoutSink().send([parcel(lines(200_000))])")
    assert process.communicate()[0].splitlines() == lines(200_000)


def test_sinks_and_processes_on_one_pipe_do_not_mix_their_lines():
    reader, writer = os.pipe()
    send = "await asyncio.gather(*(StdoutSink().send([parcel(lines(100_000, name))]) for name in {!r}))"
    processes = [start(send.format(names), stdout=writer) for names in ("ab", "cd")]
    os.close(writer)
    with open(reader, "rb") as pipe:
        found = pipe.read().splitlines()
    assert [process.communicate()[1] for process in processes] == [b"", b""]
    assert sorted(found) == sorted(line for name in "abcd" for line in lines(100_000, name))


def test_a_closed_pipe_raises_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("await StdoutSink().send([parcel([b'a'])])", stdout=writer)
    os.close(writer)
    assert process.communicate()[1].splitlines()[-1].startswith(b"BrokenPipeError")
