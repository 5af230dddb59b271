"""Spark with two executor processes, all on 127.0.0.1."""

import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from tests.servers.programs import require
from tests.waiting import wait_until

TWO_EXECUTORS = "local-cluster[2,1,1024]"


def require_spark():
    if not find_spec("pyspark"):
        give_up = pytest.fail if os.environ.get("TAILRACE_TEST_NO_SKIPS") == "1" else pytest.skip
        give_up("PySpark is not installed: make install-spark")
    require("java", "apt-get install openjdk-17-jre-headless")


@contextmanager
def spark_session(directory):
    """While it is open, `spread_on_spark` in this process uses it too."""
    require_spark()
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # starts faster
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(directory),
            "spark.task.maxFailures": "1",
        }
        session = SparkSession.builder.master(TWO_EXECUTORS).config(map=settings).getOrCreate()
        java = session.sparkContext._gateway.proc
        try:
            tracker = session.sparkContext._jsc.sc().statusTracker()
            wait_until(lambda: len(tracker.getExecutorInfos()) == 3, 120, "the driver and two executors")
            yield session
        finally:
            session.stop()
            java.stdin.close()
            java.wait(60)
