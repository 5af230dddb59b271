"""rsyslog, with imfile on inotify, saved offsets and endless retries. mmnormalize extracts the fields."""

import json
import re

from bench.destinations.kafka import KafkaTopic
from bench.errors import Unsupported
from bench.job import Job
from bench.shippers.librdkafka import producer_settings


def configure(job: Job) -> list[str]:
    if job.processing.format != "text":
        raise Unsupported(f"no settings for the {job.processing.format} format")
    statements = [
        _statement("global", {"workDirectory": str(job.directory), "maxMessageSize": "64k"}),
        _statement("main_queue", {"queue.size": "100000", "queue.dequeueBatchSize": "4096"}),
        *_input(job),
        _template(job),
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
    if start := job.processing.multiline_start:
        module["timeoutGranularity"] = "1"
        file |= {"startmsg.regex": start, "readTimeout": "1", "escapeLF": "off"}
    # Its own messages take the same path as the files' lines.
    own_messages = 'if $inputname != "imfile" then { action(type="omfile" file="/dev/stderr") stop }'
    return [_statement("module", {**module}), _statement("input", {**file}), own_messages]


def _template(job: Job) -> str:
    if not job.processing.is_json:
        return 'template(name="record" type="string" string="%msg%")'
    chunkers = job.processing.chunkers
    captures = {name: None for chunker in chunkers for name in re.compile(chunker.python_regex).groupindex}
    parts = [f'property(outname="{name}" name="$!{name}" format="jsonf" onEmpty="skip")' for name in captures]
    if len(chunkers) == 1:
        parts.append(f'constant(outname="chunker" value="{chunkers[0].name}" format="jsonf")')
    parts += [
        'property(outname="message" name="msg" format="jsonf")',
        'property(outname="timestamp" name="timegenerated" dateFormat="rfc3339" format="jsonf")',
        'property(outname="source_host" name="hostname" format="jsonf")',
        'property(outname="file" name="$!metadata!filename" format="jsonf")',
    ]
    return "\n".join(['template(name="record" type="list" option.jsonf="on") {', *parts, "}"])


def _extraction(job: Job) -> list[str]:
    if not (chunkers := job.processing.chunkers):
        return []
    if not all(chunker.lognorm for chunker in chunkers):
        raise Unsupported("the chunkers have no liblognorm rules")
    rules = job.directory / "chunkers.rulebase"
    rules.write_text("version=2\n" + "".join(f"rule=:{chunker.lognorm}\n" for chunker in chunkers))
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
                "action.resumeRetryCount": "-1",
                "action.resumeInterval": "1",
            }
            return ['module(load="omkafka")', _statement("action", action)]
    raise Unsupported(f"no action for {type(job.destination).__name__}")
