import pytest

from agent.config.properties import interpolate, read_commons_properties, read_java_properties
from agent.model import ConfigError


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.properties"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a=1\rb : 2\r\n  c\t3\nd\n", {"a": "1", "b": "2", "c": "3", "d": ""}),
        (b"\xef\xbb\xbfa=1\n# b=2 \\\n ! c\nd==#", {"a": "1", "d": "=#"}),
        (b"a=1\na=x, y ", {"a": "x, y "}),
        (b"a=x\\\n   #y\\\\\nb=z\\", {"a": "x#y\\", "b": "z"}),
        (b"a\\ b\\:c=\\t\\d\\u00e9\xe9\\ud83d\\ude00", {"a b:c": "\td\xe9\xe9\U0001f600"}),
    ],
)
def test_the_jdk_dialect(saved, content, expected):
    assert read_java_properties(saved(content)) == expected


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (b"a = x \t", ("x",)),
        (b"a=x , y\na=z", ("x", "y", "z")),
        (rb"a=\\d{1\,3}", (r"\d{1,3}",)),
        (b"a=,", (",",)),
        (b"a=x,\\ \n# skipped\n  y", ("x", "y")),
    ],
)
def test_the_commons_dialect(saved, content, values):
    assert read_commons_properties(saved(content))["a"].values == values


def test_includes_and_references(saved, monkeypatch):
    monkeypatch.setenv("STAGE", "${live}")
    saved(b"root=/srv/${env:STAGE}", "base")
    found = read_commons_properties(saved(b"include=base\n"))
    assert interpolate("${root}/$${root}", found, "") == "/srv/${live}/${root}"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"\na=c:\\users", r":2: \\u needs four"),
        ("a=1".encode("utf-16"), "UTF-16"),
        (b"include=a.properties", "100 times at most"),
        (b"a=${b}\nb=${a}${a}", "circle"),
        (b"a=${sys:home}", r"\$\{sys:home\} is not set"),
    ],
)
def test_bad_files_are_named(saved, content, problem):
    with pytest.raises(ConfigError, match=problem):
        interpolate("${a}", read_commons_properties(saved(content)), "")
