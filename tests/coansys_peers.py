"""Independent readers and writers of CoAnSys's files: Google's protobuf, and Hadoop's own classes."""

import importlib.util
import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory

from tests.servers.programs import require
from tests.servers.spark import require_spark

_MESSAGES = {
    "KeyValue": [
        "required string key",
        "required string value",
        "optional string comment",
        "optional string language",
    ],
    "InputEntry": ["required string label", "repeated KeyValue field"],
    "Statistics": [
        "required int64 timestamp",
        "repeated KeyValue partitions",
        "repeated KeyValue statistics",
    ],
    "SelectedStatistics": [
        "required string selected_stat",
        "required string sort_order",
        "required int32 limit",
        "repeated KeyValue fixed_partitions",
        "repeated Statistics stats",
    ],
}


def _message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="statistics.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in enumerate(fields, 1):
            label, kind, field = declaration.split()
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=number, label=f"LABEL_{label.upper()}", **typed)
    return message_factory.GetMessages([file])


PROTO = _message_classes()


def parse(name, data):
    message = PROTO[name].FromString(data)
    assert message.IsInitialized()
    return message


def pairs(key_values):
    return [(each.key, each.value) for each in key_values]


def entry(label, fields):
    return PROTO["InputEntry"](label=label, field=[{"key": key, "value": value} for key, value in fields])


def hadoop(*arguments, stdin=""):
    """Run HadoopFiles.java with the jars that pyspark ships."""
    require_spark()
    spark = importlib.util.find_spec("pyspark")
    require("javac", "install a JDK, version 17 or later")
    jars = Path(spark.origin).with_name("jars") / "*"
    source = Path(__file__).with_name("HadoopFiles.java")
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", jars, source, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_with_hadoop(*paths):
    """For each file, its keys and values."""
    files = []
    for line in hadoop("read", *paths).splitlines():
        if line == "file":
            files.append([])
        elif line.startswith("record,"):
            _, key, value = line.split(",")
            files[-1].append((bytes.fromhex(key).decode(), bytes.fromhex(value)))
    return files
