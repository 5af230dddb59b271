import logging

import pytest
from click.testing import CliRunner

from agent.cli.converting import convert_config
from agent.config.convert import Where
from agent.config.export import export_config
from agent.config.lanes import resolve_lanes
from agent.config.load import load_config
from agent.model import ConfigError

LOGCHUNK = r"""
beanstalk_server: 127.0.0.1
colour: red
default_output: file
outputs:
  file: {file: '/logs/${HOME}.json', sort: YES}
  elasticsearch:
    servers: unused
    index_rotation: Monthly
    bulk_batch_size: 50
    es_options: {nodes: ['https://jo:hunter2@127.0.0.1:9201'], request_timeout: 5, cxn_pool: Sniff}
chunkers:
  cron:
    regex: '^\((?<user>\w+)\) ${x}'
    programs: CRON
    outputs: {file: {}, elasticsearch: {index_prefix: cron, type: job}}
  other: {regex: b, outputs: {elasticsearch: {servers: 127.0.0.1, es_options: {}}}}
  noise: {regex: c, outputs: {}}
  unknown: {regex: d, outputs: {redis: {}}}
"""
OURS = r"""
state_dir: null
max_delay: 0.01ms
sinks:
  search: {type: elasticsearch, servers: 'http://127.0.0.1:9200', api_key: hunter2, bulk_bytes: 3MB}
streams:
  app:
    paths: '/logs/$${a}/*.log'
    multiline: {start: '^${', timeout: 1h30m}
    sample: 10%
    fields: {a: '1', b: 1, c: [no, null, 1.5, true], d: '$${e}'}
    redact: 'é\d+'
    chunkers: {x: {regex: a, types: {n: int}, examples: a, sinks: {search: {bulk_records: 5}}}}
    sinks: search
"""


@pytest.fixture
def load(tmp_path, monkeypatch, caplog):
    logger = logging.getLogger("tailrace")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.WARNING, "tailrace")

    def load(text):
        (tmp_path / "config").write_text(text)
        return load_config(str(tmp_path / "config"))

    return load


def lanes(config, chunker):
    return list(resolve_lanes(config, config.streams["logchunk"].chunkers[chunker].sinks, Where()).values())


def test_translation(load):
    config = load(LOGCHUNK)
    stream = config.streams["logchunk"]
    assert (stream.beanstalk.server, stream.beanstalk.tube) == ("127.0.0.1:11300", "syslog")
    assert (stream.default_fields, stream.trim_message, stream.chunker_order) == (False, True, "hits")
    assert list(stream.sinks) == ["file"]
    assert stream.chunkers["cron"].programs == ("CRON",)
    assert (stream.chunkers["noise"].sinks, stream.chunkers["unknown"].sinks) == ({}, None)
    file, search = lanes(config, "cron")
    assert (file.path, file.sort_keys) == ("/logs/${HOME}.json", True)
    assert (search.servers, search.password) == (("https://127.0.0.1:9201",), "hunter2")
    assert (search.index_prefix, search.index_rotation, search.index_style) == ("cron", "monthly", "logchunk")
    assert (search.document_type, search.bulk_records, search.request_timeout) == ("job", 50, 5)
    assert not search.add_timestamp
    (other,) = lanes(config, "other")
    assert (other.servers, other.index_prefix) == (("http://127.0.0.1:9200",), "syslog")
    assert (other.password, other.document_type) == (None, None)


def test_each_option_without_effect_is_named_once(load, caplog):
    load(LOGCHUNK)
    assert [message.split(": ")[1] for message in caplog.messages] == [
        "colour",
        "outputs.elasticsearch.es_options.cxn_pool",
        "chunkers.unknown.outputs.redis",
    ]


@pytest.mark.parametrize(
    ("text", "sink"),
    [
        ("outputs: {file: {file: /a}}", "file"),
        ("{outputs: {file: {file: /a}}, default_output: fiel}", "file"),
        ("chunkers: {a: {regex: a, outputs: {file: {file: /a}}}}", "stdout"),
    ],
)
def test_unmatched_events_are_not_lost(load, caplog, text, sink):
    stream = load(text).streams["logchunk"]
    assert list(stream.sinks) == [sink]
    assert stream.trim_message == ("chunkers" in text)
    assert f"unmatched events go to {sink}" in caplog.text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("outputs: [file]", "outputs: expected keys"),
        ("outputs: {file: {file: a}}", "outputs.file.file: must be an absolute"),
        ("{outputs: {file: {}}, default_output: file}", "outputs.file: 'file' is missing"),
        ("chunkers: {a: {}}", "chunkers.a: 'regex' is missing"),
        ("chunkers: {a: {regex: a, outputs: {elasticsearch: {}}}}", "'servers' is missing"),
    ],
)
def test_mistakes(load, text, problem):
    with pytest.raises(ConfigError, match=problem):
        load(text)


@pytest.mark.parametrize(
    ("text", "variable"), [(LOGCHUNK, "TAILRACE_ELASTICSEARCH_PASSWORD"), (OURS, "TAILRACE_SEARCH_API_KEY")]
)
def test_converted_text_loads_to_the_same_config(load, tmp_path, monkeypatch, text, variable):
    config = load(text)
    result = CliRunner().invoke(convert_config, [str(tmp_path / "config")])
    assert "hunter2" not in result.output
    assert variable in result.stderr
    monkeypatch.setenv(variable, "hunter2")
    assert load(result.stdout) == config


def test_a_secret_in_an_override_is_not_printed(load):
    exported = export_config(load(OURS.replace("bulk_records: 5", "api_key: swordfish")))
    assert "swordfish" not in exported.text
    assert "TAILRACE_APP_X_SEARCH_API_KEY" in exported.secrets
