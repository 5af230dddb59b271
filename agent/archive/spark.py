"""Spread work over Spark. It knows nothing of what the work is."""

import os
import re
import shutil
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

from agent.archive.storage import without_secrets
from agent.model import ConfigError, RunError

P = TypeVar("P")
T = TypeVar("T")

_MASTER = re.compile(
    r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|local-cluster\[\d+, *\d+, *\d+\]|yarn|(spark|k8s)://\S+"
)
_ADDRESS = re.compile(r"([^@/]+):([0-9]{1,5})")
_CONNECT_SECONDS = 5
_WAVE_PIECES_PER_CORE = 32


def spread_on_spark(function: Callable[[P], T], pieces: Iterable[P], master: str | None) -> Iterator[T]:
    """Yields `function(piece)` for each piece, in order. The function, pieces and results are pickled.

    Results wait on the executors' disks and are fetched one by one. A ConfigError, RunError or OSError
    of the function is raised here. A Spark context that is already running is used, and left running.
    """
    master = master or "local[*]"
    if not _MASTER.fullmatch(master):
        raise ConfigError("--master: write local[*], local[N], spark://HOST:PORT, yarn or k8s://URL")
    _require_spark()
    if master.startswith("spark://"):
        _require_master(master.removeprefix("spark://").split(","))
    with _spark_errors(), _context(master) as context:
        for result in _in_waves(context, partial(_attempt, function), iter(pieces)):
            if isinstance(result, Exception):
                raise result
            yield result


def _require_spark() -> None:
    if not find_spec("pyspark"):
        raise ConfigError("--engine spark needs PySpark: pip install 'tailrace[spark]'")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        where = "in JAVA_HOME" if home else "on PATH"
        raise ConfigError(f"--engine spark needs Java 17 or later, and there is no java {where}")


def _require_master(addresses: list[str]) -> None:
    """Spark would try for a minute, and then not say why it failed. One of several is enough."""
    causes = []
    for address in addresses:
        if not (parts := _ADDRESS.fullmatch(address)) or int(parts[2]) >> 16:
            raise ConfigError("--master: write spark://HOST:PORT")
        try:
            socket.create_connection((parts[1].strip("[]"), int(parts[2])), _CONNECT_SECONDS).close()
            return
        except (OSError, UnicodeError) as error:
            causes.append(f"{address}: {getattr(error, 'strerror', None) or error}")
    raise RunError(f"cannot reach the Spark master at {'; '.join(causes)}")


def _attempt(function: Callable[[P], T], piece: P) -> T | Exception:
    """Spark would retry these errors, and then bury them in a Java stack trace."""
    try:
        return function(piece)
    except (ConfigError, RunError, OSError) as error:
        return error


def _in_waves(context: Any, function: Callable[[P], Any], pieces: Iterator[P]) -> Iterator[Any]:
    from pyspark import StorageLevel

    while wave := list(islice(pieces, _WAVE_PIECES_PER_CORE * context.defaultParallelism)):
        results = context.parallelize(wave, len(wave)).map(function).persist(StorageLevel.DISK_ONLY)
        # Fetching alone would compute one piece at a time. Java's count does not unpickle the results.
        results._jrdd.count()
        yield from results.toLocalIterator(prefetchPartitions=True)
        results.unpersist()


@contextmanager
def _context(master: str) -> Iterator[Any]:
    from pyspark import SparkConf, SparkContext

    if running := SparkContext._active_spark_context:
        yield running
        return
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # Spark's ports ask for no password
    with _stdout_to_stderr():
        SparkContext._ensure_initialized()  # starts Java, which reads the site's own settings
    settings = SparkConf().setMaster(master).setAppName("tailrace")
    settings.setIfMissing("spark.ui.enabled", "false").set("spark.ui.showConsoleProgress", "false")
    context = SparkContext(conf=settings)
    try:
        yield context
    finally:
        context.stop()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """A process that is started meanwhile can never write among our results."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def _spark_errors() -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException) as error:
        raise RunError(f"Spark failed: {without_secrets(_cause(str(error)))}") from None


def _cause(report: str) -> str:
    """The line of a Java or Python stack trace that says most: the innermost exception."""
    causes: list[str] = re.findall(r"(?m)^(?:: |Caused by: )?([\w.]+(?:Error|Exception): .*)", report)
    return causes[-1] if causes else report.partition("\n")[0]
