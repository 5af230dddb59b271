"""Configurations past the stated limits are refused, by a process with little memory and CPU to spend."""

import resource
import subprocess
import sys

import pytest

STREAM = "sinks: {o: {type: stdout}}\nstreams:\n  s:\n    paths: x\n    sinks: o\n    fields:\n"
CASES = {
    "large": ("a.yaml", lambda: "#" * (5 << 20), "4 MiB"),
    "many values": ("a.yaml", lambda: "a: [" + "1," * 2_000_000 + "]", "keys and values"),
    "deep flow": ("a.yaml", lambda: "[" * 4_000_000, "50 levels"),
    "deep block": ("a.yaml", lambda: "- " * 2_000_000, "50 levels"),
    "long alias": ("a.yaml", lambda: f"{STREAM}      a: [&a {'x' * 10**6}{', *a' * 10**5}]", "aliases"),
    "repeated key": ("singer.properties", lambda: "a=1\n" * 1_000_000, "10000 values"),
    "commas": ("singer.properties", lambda: ("a=x" + "," * 50_000 + "\n") * 80, "10000 values"),
    "long value": ("singer.properties", lambda: "a=" + "\\t" * 2_000_000, "65536 characters"),
    "includes": ("singer.properties", lambda: "#" * 3_000_000 + "\ninclude=singer.properties", "4 MiB"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("case", CASES)
def test_refused(tmp_path, case):
    name, content, problem = CASES[case]
    (tmp_path / name).write_text(content())
    command = [sys.executable, "-m", "agent", "convert-config", tmp_path / name]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 2
    assert problem in result.stderr
