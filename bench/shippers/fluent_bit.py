"""Fluent Bit, with saved offsets, endless retries and large reads."""

import socket
from collections.abc import Iterable

from bench.destinations import Destination
from bench.destinations.bulk import BulkEndpoint
from bench.destinations.file import OutputFile
from bench.destinations.kafka import KafkaTopic
from bench.errors import Unsupported
from bench.job import Job
from bench.shippers.librdkafka import producer_settings

Settings = list[tuple[str, object]]  # not a dict, because keys repeat

# Multiline timers also fire in the middle of a backlog, where they split or drop the open event.
_NEVER_MS = 3_600_000
_SYSLOG = (
    r"^(?<time>[^ ]+ +[^ ]+ [^ ]+) (?<source_host>[^ ]+) "
    r"(?<program>[^ :\[]+)(?:\[(?<processid>[0-9]+)\])?: (?<message>.*)"
)
_FORMAT_PARSERS: dict[str, Settings] = {
    "json": [("format", "json")],
    "syslog": [
        ("format", "regex"),
        ("regex", _SYSLOG),
        ("time_key", "time"),
        ("time_format", "%b %d %H:%M:%S"),
    ],
}


def configure(job: Job) -> list[str]:
    if job.processing.format not in ("text", "cri", "docker", *_FORMAT_PARSERS):
        raise Unsupported(f"no settings for the {job.processing.format} format")
    parsers = job.directory / "parsers.conf"
    parsers.write_text("".join(_parsers(job)))
    service: Settings = [
        ("flush", 0.001 if job.urgent else 0.1),
        ("grace", 1),
        ("log_level", "error"),
        ("scheduler.base", 1),  # retry within seconds, not minutes
        ("scheduler.cap", 2),
        ("parsers_file", parsers),
    ]
    sections = [
        _section("SERVICE", service),
        _section("INPUT", _tail(job)),
        *(_section("FILTER", [*settings, ("match", "*")]) for settings in _filters(job)),
        *(
            _section("OUTPUT", [*_output(job, each), ("match", "*"), ("retry_limit", "no_limits")])
            for each in (job.destination, *job.others)
        ),
    ]
    path = job.directory / "fluent-bit.conf"
    path.write_text("".join(sections))
    return ["-c", str(path)]


def _section(name: str, settings: Iterable[tuple[str, object]]) -> str:
    return f"[{name}]\n" + "".join(f"    {key} {value}\n" for key, value in settings)


def _parses_in_tail(job: Job) -> bool:
    """That is cheaper than a filter, but takes only one parser, and single lines."""
    processing = job.processing
    return len(processing.chunkers) == 1 and processing.format == "text" and not processing.multiline_start


def _text_key(job: Job) -> str:
    return "log" if job.processing.is_container else "message"


def _parsers(job: Job) -> Iterable[str]:
    if parser := _FORMAT_PARSERS.get(job.processing.format):
        yield _section("PARSER", [("name", "format"), *parser])
    for chunker in job.processing.chunkers:
        regex = chunker.regex
        if _parses_in_tail(job):  # which drops the line unless a group holds it
            regex = f"^(?<message>{regex[1:] if regex.startswith('^') else f'.*?{regex}'}.*)"
        yield _section("PARSER", [("name", chunker.name), ("format", "regex"), ("regex", regex)])
    if start := job.processing.multiline_start:
        rules = [("rule", f'"start_state" "/{start}/" "more"'), ("rule", f'"more" "/^(?!{start})/" "more"')]
        settings = [
            ("name", "events"),
            ("type", "regex"),
            ("key_content", _text_key(job)),
            ("flush_timeout", _NEVER_MS),
        ]
        yield _section("MULTILINE_PARSER", [*settings, *rules])


def _tail(job: Job) -> Settings:
    settings: Settings = [
        ("name", "tail"),
        ("path", job.glob),
        ("key", "message"),
        ("read_from_head", "on"),
        ("db", job.directory / "offsets.db"),
        ("db.locking", "on"),
        ("buffer_chunk_size", "256k"),
        ("buffer_max_size", "1m"),
        ("mem_buf_limit", "16m"),  # with more, it outruns the producer and then backs off
        # On inotify it reads once for every write, which costs far more than polling.
        ("inotify_watcher", "on" if job.urgent else "off"),
        ("file_cache_advise", "off"),  # on, it evicts the logs that the next shipper is to read
    ]
    if job.processing.is_json:
        settings.append(("path_key", "file"))
    if job.processing.is_container and job.processing.multiline_start:
        settings.append(("tag", "log.*"))  # one for each file, so that the filter joins their lines apart
    if job.processing.is_container:
        settings.append(("multiline.parser", job.processing.format))
    elif job.processing.multiline_start:
        settings.append(("multiline.parser", "events"))
    if job.processing.format in _FORMAT_PARSERS:
        settings.append(("parser", "format"))
    if _parses_in_tail(job):
        settings.append(("parser", job.processing.chunkers[0].name))
    return settings


def _filters(job: Job) -> Iterable[Settings]:
    if job.processing.is_container and job.processing.multiline_start:
        joining = [("multiline.key_content", "log"), ("multiline.parser", "events")]
        # The filter drops records when its buffer is full.
        yield [("name", "multiline"), *joining, ("flush_ms", _NEVER_MS), ("emitter_mem_buf_limit", "2g")]
    chunkers = sorted(job.processing.chunkers, key=lambda chunker: -chunker.share)  # it tries them in turn
    if chunkers and not _parses_in_tail(job):
        keep = [("key_name", _text_key(job)), ("preserve_key", "on"), ("reserve_data", "on")]
        yield [("name", "parser"), *keep, *(("parser", chunker.name) for chunker in chunkers)]
    fields = []
    if job.processing.is_json and job.processing.format != "syslog":
        fields.append(f"source_host {socket.gethostname()}")
    if len(chunkers) == 1:
        fields.append(f"chunker {chunkers[0].name}")
    if fields:
        yield [("name", "record_modifier"), *(("record", field) for field in fields)]


def _output(job: Job, destination: Destination) -> Settings:
    match destination:
        case KafkaTopic(address=address, name=topic):
            as_json = [("format", "json"), ("timestamp_key", "timestamp"), ("timestamp_format", "iso8601")]
            as_raw = [("format", "raw"), ("raw_log_key", "message")]
            return [
                ("name", "kafka"),
                ("brokers", address),
                ("topics", topic),
                ("queue_full_retries", 0),  # for ever
                *(as_json if job.processing.is_json else as_raw),
                *((f"rdkafka.{key}", value) for key, value in producer_settings(job).items()),
                # It sleeps for a second whenever this queue is full, as the default of 100,000 soon is.
                ("rdkafka.queue.buffering.max.messages", 500_000),
            ]
        case BulkEndpoint(host=host, server_port=port, index_prefix=prefix):
            return [
                ("name", "es"),
                ("host", host),
                ("port", port),
                ("logstash_format", "on"),
                ("logstash_prefix", prefix),
                ("suppress_type_name", "on"),
                ("generate_id", "on"),
                ("buffer_size", "false"),  # it sends a bulk again if the reply does not fit
            ]
        # As JSON it writes a record's fields without its time, which only container logs have among them.
        case OutputFile(path=path) if job.processing.is_container or not job.processing.is_json:
            as_raw = [("format", "template"), ("template", "{message}")]
            layout = [("format", "plain")] if job.processing.is_json else as_raw
            return [("name", "file"), ("path", path.parent), ("file", path.name), *layout]
    raise Unsupported(f"no output for {type(destination).__name__}, with this format")
