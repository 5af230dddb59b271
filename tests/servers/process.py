"""The life of a test server: its process, and the ports that it keeps between starts."""

import os
import signal
import subprocess
import threading
from contextlib import ExitStack

from tests.servers.programs import reserve_port
from tests.waiting import wait_until


class Process:
    """A program that can be run again after it has ended. Ending it twice does no harm."""

    def __init__(self, name, output=None):
        self._name = name
        self._output = output  # a file for all that it prints
        self._child = None

    @property
    def started(self):
        return self._child is not None

    def spawn(self, command, **options):
        with ExitStack() as stack:
            log = stack.enter_context(self._output.open("ab")) if self._output else None
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    def wait_for(self, is_ready, timeout=15.0, interval=0.01):
        child = self._child
        wait_until(lambda: child.poll() is not None or is_ready(), timeout, self._name, interval)
        assert child.poll() is None, self._output.read_text() if self._output else f"{self._name} ended"

    def stop(self, timeout):
        self._end(signal.SIGTERM, timeout)

    def kill(self):
        self._end(signal.SIGKILL, None)

    def _end(self, number, timeout):
        if self._child:
            self._child.send_signal(number)
            self._child.wait(timeout)
            self._child = None

    def signal(self, number):
        self._child.send_signal(number)

    def freeze(self):
        """Go silent: connections are still accepted, and what they carry is acted on after `thaw`."""
        self.signal(signal.SIGSTOP)
        os.waitpid(self._child.pid, os.WUNTRACED)

    def thaw(self):
        self.signal(signal.SIGCONT)


class Server:
    """Started by `with`. Leaving that, or failing to start, undoes all that is on `_cleanup`."""

    def __init__(self):
        self._cleanup = ExitStack()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        raise NotImplementedError

    def stop(self):
        raise NotImplementedError

    def restart(self):
        self.stop()
        self.start()

    def _own_port(self):
        return self._cleanup.enter_context(reserve_port()).getsockname()[1]

    def _own_process(self, name, output=None):
        process = Process(name, output)
        self._cleanup.callback(process.kill)
        return process


class ThreadedServer(Server):
    """One of `socketserver`'s, in this process."""

    def __init__(self):
        super().__init__()
        self.port = self._own_port()
        self._server = None
        self._cleanup.callback(self.stop)

    def _serve(self, server):
        self._server = server
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()
