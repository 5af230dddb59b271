import pytest

from agent.config.load import load_config
from agent.config.units import parse_duration, parse_size
from agent.model import ConfigError

BASE = """\
sinks:
  out: {type: file, path: /out}
streams:
  app:
    paths: /logs/*.log
    sinks: out
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **conf_d):
        (tmp_path / "conf.d").mkdir(exist_ok=True)
        for name, extra in conf_d.items():
            (tmp_path / "conf.d" / f"{name}.yaml").write_text(extra)
        (tmp_path / "main.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(str(tmp_path / "main.yaml"))

    return load


def test_one_value_will_do_for_a_list(load):
    stream = load(BASE).streams["app"]
    assert (stream.paths, stream.sinks) == (("/logs/*.log",), {"out": {}})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(load, encoding):
    assert load(BASE.replace("\n", "\r\n").encode(encoding)) == load(BASE)


def test_the_environment_is_read_everywhere_but_in_regexes(load, monkeypatch):
    monkeypatch.setenv("LIMIT", "2KiB")
    text = "    max_record_bytes: ${LIMIT}\n    exclude: ${UNSET:-x}$${y}\n"
    text += "    chunkers: {c: {regex: '${LIMIT}'}}"
    stream = load(BASE + text).streams["app"]
    assert (stream.max_record_bytes, stream.exclude, stream.chunkers["c"].regex) == (
        2048,
        ("x${y}",),
        "${LIMIT}",
    )


def test_conf_d_adds_sinks_and_streams(load):
    config = load(BASE, more="sinks: {no: {type: stdout}}\nstreams: {db: {paths: /db, sinks: [no, out]}}")
    assert config.streams["db"].sinks == {"no": {}, "out": {}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "    exlude: x", "main.yaml:7: streams.app.exlude: unknown key; did you mean 'exclude'?"),
        (BASE + "    sinks: out", "main.yaml:7: key 'sinks' is repeated"),
        (BASE + "    start: middle", "streams.app.start: 'middle' is not allowed"),
        (BASE + "    partial_line_timeout: 5", "not a duration"),
        (BASE + "    charset: klingon", "unknown charset"),
        (BASE + "    exclude: ${TAILRACE_UNSET}", "TAILRACE_UNSET is not set"),
        (BASE + '    chunkers: {c: {regex: "\\d"}}', "single quotes"),
        (BASE + "    multiline: {timeout: 1s}", "either start or preset"),
        (BASE.replace("sinks: out", "sinks: ou"), "no sink is named 'ou'; did you mean 'out'?"),
        (BASE.replace("file", "kafka").replace("path: /out", "topic: t"), "sinks.out: brokers is empty"),
        (BASE.replace("  app", "\tapp"), "spaces, not tabs"),
        ("", "no streams"),
        (BASE + "    redact: \u201csecret=.+\u201d", "main.yaml:7: starts with a curly quote"),
        (BASE + "    exclude: /logs/a.log\xa0", "no-break"),
        (BASE + "    start:\xa0end\n    sample: 1", "no-break"),
        (BASE + "    exclude:\n      \u2013 a", "long dash"),
        (BASE + "    drop: !important", "quote a value that starts with !"),
        (BASE + "    drop: ''", "would drop every record"),
        (BASE + "    exclude: /logs/{a,b}.log", "globs have no {a,b}"),
        (BASE + "    exclude: /logs/a.log, /logs/b.log", "several paths"),
        (BASE + "    exclude: /logs/private/", "names a directory"),
        (BASE + "    exclude: $HOME/a", "write a variable as ${NAME}"),
        (BASE + "    exclude: ${env:HOME}/a", "write a variable as ${NAME}"),
        (BASE + "    max_record_bytes: " + "9" * 400, "not a size"),
        (BASE + "    rate_limit: 9/min", "such as 100 or 100/s"),
        (BASE + "    beanstalk: {server: 11300}", "not HOST:PORT"),
        (BASE + "state_dir:", "main.yaml:7: state_dir: has no value"),
        (BASE + "---\nhttp: 1", "second document"),
        (f"```yaml\n{BASE}```", "remove the ```"),
        (BASE.replace("type", "Type"), "did you mean 'type'?"),
        (BASE.replace("sinks: out", "sinks: [[out], null]"), "expected the name of a sink"),
        ("a: " + "[" * 5000, "levels"),
        ("a: &a [*a]", "no anchor"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60)), "levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "values"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors_name_their_cause(load, text, message):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("    partial_line_timeout: 2\xa0Minutes", "    partial_line_timeout: 120s"),
        ("    start:\tend\t", "    start: end"),
        ("    redact: |\n      secret=.+\n", "    redact: secret=.+"),
        ("    multiline: java", "    multiline: {preset: java}"),
        ("    timestamp: {zone: utc}", "    timestamp: {zone: UTC}"),
        ("    <<: [{start: end}, {start: beginning, sample: 0}]", "    start: end\n    sample: 0"),
        ("    delete_after: never\nhttp: off\n---\n", ""),
        ("http: 127.0.0.1:2047/", "http: '2047'"),
    ],
)
def test_other_spellings_mean_the_same(load, typed, clean):
    assert load(BASE + typed) == load(BASE + clean)


@pytest.mark.parametrize("secret", ["http: jo:hunter2@127.0.0.1:1", "http: *hunter2", "http: !hunter2"])
def test_an_error_does_not_quote_what_may_be_a_password(load, secret):
    with pytest.raises(ConfigError) as error:
        load(BASE + secret)
    assert "hunter2" not in str(error.value)


def test_a_name_cannot_be_defined_twice(load):
    with pytest.raises(ConfigError, match=r"more.yaml:1: sinks.out: already defined at .*main.yaml:2"):
        load(BASE, more="sinks: {out: {type: stdout}}")


def test_units():
    assert list(map(parse_duration, ["250ms", "30 S", "1h30m", "0"])) == [0.25, 30, 5400, 0]
    assert list(map(parse_size, ["1MiB", "2kb", "10", "1.5 KiB"])) == [1 << 20, 2000, 10, 1536]
