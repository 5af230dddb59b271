import logging

import pytest

from agent.config.export import export_config
from agent.config.load import configured_state_dir, load_config
from agent.model import ConfigError
from tests.singer_directory import TEXT_READER, THRIFT_LOG, singer_directory, write_properties

PRODUCER = "writer.kafka.producerConfig."
PROVIDER = "com.pinterest.singer.environment.EnvVariableBasedEnvironmentProvider"
KUBERNETES = {"singer.kubernetesEnabled": "true", "singer.kubernetes.podLogDirectory": "/pods/"}


@pytest.fixture
def load(tmp_path):
    """Each configuration must also survive convert-config."""

    def load(log=None, main=None):
        config = load_config(str(singer_directory(tmp_path, log, main)))
        exported = export_config(config)
        (tmp_path / "converted.yaml").write_text(exported.text)
        assert exported.secrets or load_config(str(tmp_path / "converted.yaml")) == config
        return config

    return load


@pytest.fixture
def warnings(caplog):
    logger = logging.getLogger("tailrace")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


def test_singers_defaults_hold(load):
    config = load()
    stream, sink = config.streams["team.app"], config.sinks["team.app"]
    assert (stream.paths, stream.name_regex, stream.generations) == (("/var/log/app/*",), "app.log", "prefix")
    assert (stream.delete_after, stream.max_record_bytes) == (7200, 100_000)
    assert (stream.thrift.bad_checksum, stream.singer.log_name) == ("ship", "team.app")
    assert (sink.partitioner, sink.singer_headers, sink.singer_audit_headers) == ("random", True, False)
    assert (config.http, config.heartbeat) == ("127.0.0.1:2047", None)


def test_directories_match_modes_and_topics(load):
    config = load(
        {
            "logDir": "/a/{x, y}/, /b/**/c",
            "logStreamRegex": r"(\\w{1\,9})_[\\[a].log",
            "logFileMatchMode": "EXACT",
            "logRetentionInSeconds": -1,
            "writer.kafka.topic": r"logs_\\1",
        }
    )
    stream = config.streams["team.app"]
    assert stream.paths == ("/a/x/*", "/a/y/*", "/b/*/**/c/*")
    assert (stream.name_regex, stream.generations, stream.delete_after) == (
        r"(\w{1,9})_[\[a].log",
        "exact",
        None,
    )
    assert config.sinks["team.app"].topic == "logs_{group:1}"


def test_text_options(load):
    modifier = "transformer.regex_based_modifier."
    stream = load(
        TEXT_READER
        | {
            "reader.text.messageStartRegex": r"^\\d",
            "reader.text.numMessagesPerLogMessage": 5,
            "reader.text.prependFieldDelimiter": "' | '",
            "reader.text.trimTailingNewlineCharacter": "true",
            "reader.text.filterMessageRegex": ".*ERROR.*",
            "transformer.type": "regex_based_modifier",
            modifier + "regex": "(a)",
            modifier + "modifiedMessageFormat": "<$1>",
            "logDecider": "app_logs",
            "processor.enableDeciderBasedSampling": "true",
        }
    ).streams["team.app"]
    text = stream.singer.text
    assert (stream.multiline.start, text.messages_per_record, text.delimiter) == (r"^\d", 5, " | ")
    assert (text.text_message, text.trim_newline, text.filter) == (True, True, ".*ERROR.*")
    assert (text.transform.regex, text.transform.format, text.transform.append_newline) == (
        "(a)",
        "<$1>",
        True,
    )
    assert (stream.singer.decider.name, stream.singer.decider.sampling) == ("app_logs", "message")


@pytest.mark.parametrize(
    ("java", "ours"),
    [
        (r"^\p{Upper}\P{Digit}", "^[A-Z][^0-9]"),
        (r"[\p{Alpha}-_][\w-.][a-c]", r"[a-zA-Z\-_][\w\-.][a-c]"),
        (r"\Q[[\p{Upper}\E\\p{Upper}\p{L}a&&b", r"\Q[[\p{Upper}\E\\p{Upper}\p{L}a&&b"),
    ],
)
def test_java_regexes_keep_their_meaning(load, java, ours):
    assert load({"logStreamRegex": java.replace("\\", "\\\\")}).streams["team.app"].name_regex == ours


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ({"logRetentionInSecond": 0}, "did you mean logRetentionInSeconds?"),
        ({"writer.kafka.topic": r"logs_\1"}, "backslash is dropped"),
        ({"logDir": "/var/log/café"}, "looks like UTF-8"),
        ({"logDir": "/var/log/My App"}, "is read as /var/log/MyApp"),
        (TEXT_READER | {"reader.text.prependFieldDelimiter": '","'}, "holds a comma"),
    ],
)
def test_what_is_read_otherwise_than_it_looks_is_named(load, warnings, log, said):
    load(log)
    assert said in warnings.text


def test_a_broker_may_have_a_scheme(load):
    config = load({PRODUCER + "bootstrap.servers": "PLAINTEXT://127.0.0.1:1"})
    assert config.sinks["team.app"].brokers == ("127.0.0.1:1",)


def test_the_older_write_path_has_no_headers_and_no_filter(load):
    older = {"processor.enableMemoryEfficiency": "false", "reader.text.prependEnvironmentVariables": "HOME"}
    config = load(TEXT_READER | older | {"reader.text.filterMessageRegex": "x"})
    sink = config.sinks["team.app"]
    assert (sink.singer_headers, sink.headers, sink.origin_headers) == (False, {}, {})
    assert config.streams["team.app"].singer.text.filter is None


def test_kafka08_serversets_heartbeat_and_audit(load):
    serverset = "producerConfig.metadata.broker.serverset"
    config = load(
        {
            "writer.type": "kafka08",
            "writer.kafka08.topic": "old",
            f"writer.kafka08.{serverset}": "/discovery/kafka/prod",
            "enableLoggingAudit": "true",
            "loggingaudit.samplingRate": 0.5,
            "loggingaudit.skipCorruptedMessageAtCurrentStage": "true",
        },
        {
            "singer.heartbeat.intervalInSeconds": 60,
            "singer.heartbeat.writer.writerType": "kafka",
            "singer.heartbeat.writer.kafka.topic": "beats",
            f"singer.heartbeat.writer.kafka.{serverset}": "/a/b",
            "singer.loggingAuditEnabled": "true",
            "singer.loggingAudit.sender.type": "kafka",
            f"singer.loggingAudit.sender.kafka.{serverset}": "/a/c",
        },
    )
    stream = config.streams["team.app"]
    audit, beat = stream.singer.logging_audit, config.heartbeat
    assert config.sinks["team.app"].brokers_file == "/var/serverset/discovery.kafka.prod"
    assert (config.sinks[beat.sink].topic, beat.interval, beat.format) == ("beats", 60, "singer")
    assert (config.sinks[audit.sink].topic, audit.sampling_rate) == ("logging_audit", 0.5)
    assert (audit.cluster, stream.thrift.bad_checksum) == ("/discovery/kafka/prod", "dead_letter")


def test_pem_files_and_their_password(load):
    keys = {
        "enabled": "true",
        "keystore.type": "PEM",
        "keystore.location": "/c.pem",
        "key.password": "hunter2",
    }
    config = load({f"{PRODUCER}ssl.{key}": value for key, value in keys.items()})
    tls = config.sinks["team.app"].tls
    assert (tls.cert_file, tls.key_password, tls.verify_hostname) == ("/c.pem", "hunter2", True)
    assert "hunter2" not in export_config(config).text


def test_environment_and_pod_headers(load, monkeypatch):
    monkeypatch.setenv("LOCALITY", "east-1a")
    monkeypatch.setenv("STAGE", "${live}")
    monkeypatch.delenv("ACCOUNT_ID", raising=False)
    main = {
        "singer.environmentProviderClass": PROVIDER,
        "singer.kubernetes.podMetadataFields": "name,labels:app",
    }
    config = load({"reader.thrift.prependEnvironmentVariables": "STAGE|NOT_SET"}, KUBERNETES | main)
    host, pods = config.sinks["team.app"], config.sinks["pods..team.app"]
    assert host.headers == {"STAGE": "${live}", "availabilityZone": "east-1a", "accountId": "n/a"}
    assert pods.origin_headers == host.origin_headers | {"name": "pod:pod", "app": "label:app"}
    stream = config.streams["pods..team.app"]
    assert (stream.paths, stream.kubernetes.watch) == (("/pods/*/var/log/app/*",), True)


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        (None, {"team.app": None, "pods..team.app": ()}),
        ("shop", {"pods..team.app": ("shop*",)}),
        ("__HOST__", {"team.app": None}),
        ("__HOST__,a,b", {"team.app": None, "pods..team.app": ("a*", "b*")}),
    ],
)
def test_pod_allowlists(load, allowed, expected):
    main = KUBERNETES | {"singer.kubernetes.podAllowlistMetadataKey": "namespace"}
    streams = load({"podAllowlist": allowed}, main).streams
    assert {
        name: each.kubernetes and each.kubernetes.namespaces for name, each in streams.items()
    } == expected


def test_overrides_apply_where_they_match(load, tmp_path):
    for name, value in ("a", "events"), ("b", "events"):
        override = {"match.config.name": "writer.kafka.topic", "match.config.value": value}
        write_properties(
            tmp_path / "over" / f"{name}.properties", override | {"override.writer.kafka.topic": name}
        )
    assert load(main={"singer.configOverrideDir": tmp_path / "over"}).sinks["team.app"].topic == "a"


def test_lane_names_outlast_edits(load, tmp_path):
    before = load().streams["team.app"].sinks
    write_properties(tmp_path / "singer" / "conf.d" / "a.earlier.properties", THRIFT_LOG)
    after = load({"writer.kafka.topic": "other", PRODUCER + "bootstrap.servers": "127.0.0.1:2"})
    assert before == after.streams["team.app"].sinks == {"team.app": {}}


def test_what_has_no_effect_is_listed_without_its_value(load, tmp_path, warnings):
    write_properties(tmp_path / "singer" / "conf.d" / "plain.properties", THRIFT_LOG)
    log = {PRODUCER + "ssl.keystore.password": "hunter2", "logStreamRegex": r"a\d,b"}
    assert load(log, {"singer.restart.daily": "true"}).streams["team.app"].name_regex == "ad"
    for said in "no effect: singer.restart.daily", "keystore.password", "backslash", "comma", "is not read":
        assert said in warnings.text
    assert "hunter2" not in warnings.text


@pytest.mark.parametrize(
    ("log", "main", "problem"),
    [
        ({"writer.type": "s3"}, {}, r"app.properties:4: writer.type: .*`boom` sink"),
        ({"writer.type": "pulsar"}, {}, "plug-in"),
        ({PRODUCER + "ssl.enabled": "true", PRODUCER + "ssl.truststore.location": "/a.jks"}, {}, "type=PEM"),
        ({PRODUCER + "partitioner.class": "com.example.Mine"}, {}, "partitioner plug-in"),
        ({PRODUCER + "bootstrap.servers": None}, {}, "bootstrap.servers: is missing"),
        ({"logDir": None}, {}, "app.properties: logDir: is missing"),
        ({"logDir": " , "}, {}, "logDir: names no directory"),
        ({"logDir": "/{a,b}" * 30}, {}, "more than 1000"),
        ({"logRetentionInSeconds": "2h"}, {}, "not a whole number"),
        ({"logStreamRegex": "[a-z&&[^x]]"}, {}, "only Java"),
        ({"logStreamRegex": "(?iU)a+"}, {}, "flag U"),
        ({"logDir": None, "logdir": "/a"}, {}, "is logdir meant for it"),
        ({"writer.kafka.topic": "a b"}, {}, "app.properties:5: .*not a Kafka topic"),
        ({}, {"singer.shadowModeEnabled": "true"}, "--state-dir"),
        ({}, {"singer.statsPusherHostPort": "localhost:1"}, "scrape"),
        ({}, KUBERNETES | {"singer.kubernetes.enablePodLogDirectoryCleanup": "true"}, "never removed"),
        ({"podAllowlist": "a"}, KUBERNETES | {"singer.kubernetes.podAllowlistMetadataKey": "app"}, "labels"),
    ],
)
def test_what_cannot_be_honoured_stops_the_start(load, log, main, problem):
    with pytest.raises(ConfigError, match=problem):
        load(log, main)


def test_the_state_directory_is_found_while_a_stream_file_is_broken(tmp_path):
    directory = singer_directory(tmp_path, {"logDir": None}, {"tailrace.stateDir": "/srv/state"})
    assert configured_state_dir(str(directory)) == "/srv/state"
