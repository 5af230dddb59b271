"""rsyslog, with imfile on inotify, saved offsets and endless retries. mmnormalize extracts the fields."""

import json
import re

from bench.destinations.bulk import BulkEndpoint
from bench.destinations.file import OutputFile
from bench.destinations.kafka import KafkaTopic
from bench.errors import Unsupported
from bench.job import Job
from bench.shippers.librdkafka import producer_settings

# For a file's lines, its syslog parser expects no host: it takes that as the tag, and leaves the rest.
_AFTER_SYSLOG_HOST = " %program:char-to:[%[%processid:number%]: %message:rest%"
_ENDLESS_RETRIES = {"action.resumeRetryCount": "-1", "action.resumeInterval": "1"}


def configure(job: Job) -> list[str]:
    if job.processing.format not in ("text", "json", "syslog"):
        raise Unsupported(f"no settings for the {job.processing.format} format")
    if job.processing.format != "text" and job.processing.chunkers:
        raise Unsupported("no settings for chunkers on a parsed format")
    if job.others:
        raise Unsupported("no settings for several sinks")
    statements = [
        _statement("global", {"workDirectory": str(job.directory), "maxMessageSize": "64k"}),
        _statement("main_queue", {"queue.size": "100000", "queue.dequeueBatchSize": "4096"}),
        *_input(job),
        _template(job),
        *_json_check(job),
        *_extraction(job),
        *_output(job),
    ]
    path = job.directory / "rsyslog.conf"
    path.write_text("\n".join(statements) + "\n")
    return ["-n", "-iNONE", "-f", str(path)]


def _statement(name: str, parameters: dict[str, str | list[str]]) -> str:
    return f"{name}({' '.join(f'{key}={json.dumps(value)}' for key, value in parameters.items())})"


def _input(job: Job) -> list[str]:
    module = {"load": "imfile", "mode": "inotify"}
    # By default offsets are saved only at a clean stop.
    file = {"type": "imfile", "file": job.glob, "tag": "bench", "persistStateInterval": "10000"}
    file["addMetadata"] = "on" if job.processing.is_json else "off"
    file["needParse"] = "on" if job.processing.format == "syslog" else "off"
    if start := job.processing.multiline_start:
        module["timeoutGranularity"] = "1"
        file |= {"startmsg.regex": start, "readTimeout": "1", "escapeLF": "off"}
    # Its own messages take the same path as the files' lines.
    own_messages = 'if $inputname != "imfile" then { action(type="omfile" file="/dev/stderr") stop }'
    return [_statement("module", {**module}), _statement("input", {**file}), own_messages]


def _template(job: Job) -> str:
    if not job.processing.is_json:
        ending = r"\n" if isinstance(job.destination, OutputFile) else ""
        return f'template(name="record" type="string" string="%msg%{ending}")'
    if job.processing.format != "json":
        return "\n".join(['template(name="record" type="list" option.jsonf="on") {', *_fields(job), "}"])
    # Adding to the line's own text is far cheaper than writing out the parsed tree.
    parts = [f'{field} constant(value=",")' for field in _fields(job)]
    rest = 'property(name="msg" position.from="2")'
    return "\n".join(['template(name="record" type="list") {', 'constant(value="{")', *parts, rest, "}"])


def _field(key: str, name: str, options: str = "") -> str:
    return f'property(outname="{key}" name="{name}" format="jsonf" {options})'


def _fields(job: Job) -> list[str]:
    chunkers = job.processing.chunkers
    captures = {name: None for chunker in chunkers for name in re.compile(chunker.python_regex).groupindex}
    parts = [_field(name, f"$!{name}", 'onEmpty="skip"') for name in captures]
    if len(chunkers) == 1:
        parts.append(f'constant(outname="chunker" value="{chunkers[0].name}" format="jsonf")')
    time, host = "timegenerated", "hostname"
    if job.processing.format == "text":
        parts.append(_field("message", "msg"))
    elif job.processing.format == "syslog":
        time, host = "timereported", "syslogtag"
        parts += [_field(name, f"$!{name}") for name in ("program", "processid", "message")]
    time_keys = ["timestamp", "@timestamp"] if isinstance(job.destination, BulkEndpoint) else ["timestamp"]
    parts += [_field(key, time, 'dateFormat="rfc3339"') for key in time_keys]
    return [*parts, _field("source_host", host), _field("file", "$!metadata!filename")]


def _json_check(job: Job) -> list[str]:
    """The template would turn a line that is not JSON into a broken event."""
    if job.processing.format != "json":
        return []
    parse = _statement("action", {"type": "mmjsonparse", "cookie": ""})
    return ['module(load="mmjsonparse")', parse, 'if $parsesuccess != "OK" then stop']


def _extraction(job: Job) -> list[str]:
    patterns = [chunker.lognorm for chunker in job.processing.chunkers]
    if job.processing.format == "syslog":
        patterns = [_AFTER_SYSLOG_HOST]
    if not patterns:
        return []
    if not all(patterns):
        raise Unsupported("the chunkers have no liblognorm rules")
    rules = job.directory / "chunkers.rulebase"
    rules.write_text("version=2\n" + "".join(f"rule=:{pattern}\n" for pattern in patterns))
    return [
        'module(load="mmnormalize")',
        _statement("action", {"type": "mmnormalize", "rulebase": str(rules)}),
    ]


def _output(job: Job) -> list[str]:
    match job.destination:
        case KafkaTopic(address=address, name=topic):
            action: dict[str, str | list[str]] = {
                "type": "omkafka",
                "broker": [address],
                "topic": topic,
                "template": "record",
                "partitions.auto": "on",
                "confParam": [f"{key}={value}" for key, value in producer_settings(job).items()],
                "resubmitOnFailure": "on",
            }
            return ['module(load="omkafka")', _statement("action", action | _ENDLESS_RETRIES)]
        case BulkEndpoint(host=host, server_port=port, index_prefix=prefix):
            action = {
                "type": "omelasticsearch",
                "server": host,
                "serverport": str(port),
                "template": "record",
                "bulkmode": "on",
                "esVersion.major": "8",
                "writeoperation": "create",
                "searchIndex": "index",
                "dynSearchIndex": "on",
                "bulkid": "id",
                "dynbulkid": "on",
            }
            strings = {
                "index": f"{prefix}-%$year%.%$month%.%$day%",
                "id": "%$!metadata!filename%:%$!metadata!fileoffset%",
            }
            return [
                'module(load="omelasticsearch")',
                *(f'template(name="{name}" type="string" string="{text}")' for name, text in strings.items()),
                _statement("action", action | _ENDLESS_RETRIES),
            ]
        case OutputFile(path=path) if not job.processing.is_json:
            action = {"type": "omfile", "file": str(path), "template": "record", "ioBufferSize": "256k"}
            return [_statement("action", action | _ENDLESS_RETRIES)]
    raise Unsupported(f"no action for {type(job.destination).__name__}")
