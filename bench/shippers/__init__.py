"""The shippers under test. Each module turns a job into one shipper's configuration and arguments."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from bench.job import Job
from bench.shippers import fluent_bit, rsyslog, tailrace


@dataclass(frozen=True)
class Shipper:
    program_name: str
    version_flag: str
    configure: Callable[[Job], list[str]]  # writes the configuration and returns the arguments
    holds_last_event: bool = False  # no timer of its own closes a file's last multiline record
    is_peer: bool = True  # and so spared redaction, and saying which chunker matched

    @property
    def program(self) -> str | None:
        search = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path(), "/usr/sbin"])
        return shutil.which(self.program_name, path=search)

    def command(self, job: Job) -> list[str]:
        return [self.program or self.program_name, *self.configure(job)]

    def version(self) -> str:
        command = [self.program or self.program_name, self.version_flag]
        found = re.search(r"\d+(\.\d+)+", subprocess.run(command, capture_output=True, text=True).stdout)
        return found[0] if found else "(version unknown)"


SHIPPERS = {
    "tailrace": Shipper("tailrace", "--version", tailrace.configure, is_peer=False),
    "fluent-bit": Shipper("fluent-bit", "--version", fluent_bit.configure, holds_last_event=True),
    "rsyslog": Shipper("rsyslogd", "-v", rsyslog.configure),
}
