"""`tailrace grep` and `cat` on a Boom archive, against zgrep and zcat on the same text."""

import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC
from pathlib import Path
from random import Random

import click
from zlib_ng import gzip_ng, zlib_ng

from agent.config.units import parse_size
from agent.formats.boom import writer
from agent.formats.timestamps.output import TimeFormatter
from bench.logs import CYCLE, SEED
from bench.samples import access_line

TAILRACE = str(Path(sys.executable).with_name("tailrace"))
START_MS = 1_741_000_000_000
BLOCK_LINES = 10_000  # about 2 MB
BLOCKS_PER_RARE_LINE = 25
SEARCHES = {
    "rare literal": ("-F", "OutOfMemoryError"),
    "regex with a literal": ("-P", r"OutOfMemory\w+ in worker \d+"),
    "regex without one": ("-P", r"[A-Z][a-z]+[A-Z][a-z][A-Z]\w+\s"),
    "every line": ("-P", "."),
}
# A child's peak memory starts from its parent's, so a small process stands between.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def make(boom_path: Path, gzip_path: Path, size: int, gap_ms: int) -> None:
    random = Random(SEED)
    templates = [access_line(random, position).encode() for position in range(CYCLE)]
    sync, encoder = random.randbytes(writer.SYNC_BYTES), writer.RecordEncoder(START_MS)
    clock = TimeFormatter("RFC5424", UTC)
    with boom_path.open("wb") as boom, gzip_ng.open(gzip_path, "wb", 6) as text:
        boom.write(writer.header(sync))
        number = 0
        while text.tell() < size:
            serials = range(number * BLOCK_LINES, (number + 1) * BLOCK_LINES)
            messages = [templates[serial % CYCLE] % serial for serial in serials]
            if number % BLOCKS_PER_RARE_LINE == 0:
                messages[random.randrange(BLOCK_LINES)] = b"OutOfMemoryError in worker %d" % number
            times = [START_MS + serial * gap_ms for serial in serials]
            records = [record for _, record in encoder.encode(times, messages)]
            boom.write(writer.block(b"".join(records), len(records), sync))
            text.write(b"".join([b"%b %b\n" % line for line in zip(clock.format(times), messages)]))
            number += 1


def measure(*command: str | Path) -> tuple[float, float, float, int]:
    """Seconds, CPU seconds, the largest process's peak in MiB, and a digest of the output."""
    started, used = time.perf_counter(), children_cpu()
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-Sc", PEAK, *command], stdout=pipe, stderr=pipe) as child:
        assert child.stdout and child.stderr
        digest = 0
        while data := child.stdout.read(1 << 20):
            digest = zlib_ng.crc32(data, digest)
        errors = child.stderr.read()
    if child.returncode:
        raise click.ClickException(errors.decode())
    return time.perf_counter() - started, children_cpu() - used, int(errors) / 1024, digest


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@click.command(help=__doc__)
@click.option("--size", default="1GB", show_default=True, help="Of the text, before compression.")
@click.option("--trials", default=3, show_default=True, help="The fastest counts.")
@click.option("--gap-ms", default=1, show_default=True, help="Between the times of two lines.")
def main(size: str, trials: int, gap_ms: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        boom, text = Path(directory, "a.bm"), Path(directory, "a.gz")
        make(boom, text, parse_size(size), gap_ms)
        commands = {
            name: (["grep", *(["-F"] if kind == "-F" else []), pattern], ["zgrep", kind, pattern])
            for name, (kind, pattern) in SEARCHES.items()
        } | {"cat": (["cat"], ["zcat"])}
        for name, (arguments, peer) in commands.items():
            ours, cpu, peak, found = min(measure(TAILRACE, *arguments, boom) for _ in range(trials))
            theirs, their_cpu, _, expected = min(measure(*peer, text) for _ in range(trials))
            if found != expected:
                raise click.ClickException(f"{name}: the two found different lines")
            print(
                f"{name:22} {ours:6.2f} s  peer {theirs:6.2f} s  {theirs / ours:4.1f}x  {peak:4.0f} MiB"
                f"  CPU {cpu:6.2f} s against {their_cpu:6.2f} s"
            )


if __name__ == "__main__":
    main()
