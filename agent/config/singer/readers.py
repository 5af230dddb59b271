"""A stream file's reader, processor and file selection."""

import re

from agent.config.convert import verbatim
from agent.config.singer.settings import Data, Settings

MAX_DIRECTORIES = 1000
_WRAPPING_BYTES = 5 << 10  # for the prefixes, and a TextMessage's host, path and zone

_EVERY_LINE = "^", "^.*$", "^.*", ".*"
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_QUOTES = re.compile(r"""\A["'`]|["'`]\Z""")


def log_paths(settings: Settings) -> list[str]:
    """A glob for the files of each `logDir`."""
    key = settings.first_of("logDir", "local_dir")
    written = ",".join(settings.items(key) or [settings.text(key)])
    listed = re.sub(r"\s", "", written, flags=re.ASCII)
    if listed != written or _QUOTES.search(listed):
        settings.warn(key, f"is read as {listed}: as in Singer, spaces go, and quotes and # stay")
    # A comma between braces is part of a glob; any other separates directories.
    pending = re.findall(r"(?:\{[^{}]*\}|[^,])+", listed)[::-1]
    directories: list[str] = []
    while pending:
        directory = pending.pop()
        if match := _ALTERNATIVES.search(directory):
            start, end = directory[: match.start()], directory[match.end() :]
            pending += [start + choice + end for choice in match[1].split(",")[::-1]]
        else:
            directories.append(directory)
        if len(directories) + len(pending) > MAX_DIRECTORIES:
            raise settings.error(key, f"stands for more than {MAX_DIRECTORIES} directories; use *")
    if not directories or "" in directories:
        raise settings.error(key, "names no directory")
    if any("**" in part and part != "**" for each in directories for part in each.split("/")):
        raise settings.error(key, "** must be a whole part of the path, as in /var/log/**/app")
    # Java's ** spans one directory or more, and ours none or more.
    return [verbatim(f"{each.rstrip('/').replace('**', '*/**')}/*") for each in dict.fromkeys(directories)]


def reading(settings: Settings, log_name: str, zone: str) -> Data:
    """A stream of ours, less its paths and sinks."""
    kind = settings.choice("reader.type", ("thrift", "text"))
    reader = reader_settings(settings)
    regex_key = settings.first_of("logStreamRegex", "logfile_regex")
    is_prefix = settings.choice("logFileMatchMode", ("prefix", "exact"), "prefix") == "prefix"
    singer: Data = {"log_name": verbatim(log_name), "decider": _decider(settings)}
    stream: Data = {
        "name_regex": settings.regex(regex_key),
        "generations": "prefix" if is_prefix else "exact",
        "format": kind,
        "max_record_bytes": reader.integer("maxMessageSize", 100_000, least=1),
        "singer": singer,
    }
    if (retention := settings.integer("logRetentionInSeconds", 7200)) > 0:
        stream["delete_after"] = f"{retention}s"
    if kind == "thrift":
        return stream | {"thrift": {"bad_checksum": "ship"}}
    singer["text"] = _text(settings, reader) | {"zone": zone}
    if any(singer["text"][key] for key in ("text_message", "prepend_timestamp", "prepend_hostname")):
        stream["max_record_bytes"] += _WRAPPING_BYTES  # Singer's limit is for the message alone
    if (start := reader.regex("messageStartRegex")) not in _EVERY_LINE:
        stream["multiline"] = {"start": start}
    return stream


def reader_settings(settings: Settings) -> Settings:
    return settings.under(f"reader.{settings.text('reader.type')}")


def is_streaming(settings: Settings) -> bool:
    """Singer's older write path neither adds headers nor filters."""
    return settings.flag("processor.enableMemoryEfficiency", True)


def _text(settings: Settings, reader: Settings) -> Data:
    wrapping = reader.choice("logMessageType", ("thrift_text_message", "plain_text"), "thrift_text_message")
    text = {
        "messages_per_record": reader.integer("numMessagesPerLogMessage", least=1),
        "text_message": wrapping == "thrift_text_message",
        "trim_newline": reader.flag("trimTailingNewlineCharacter"),
        "prepend_timestamp": reader.flag("prependTimestamp"),
        "prepend_hostname": reader.flag("prependHostname"),
        "delimiter": _QUOTES.sub("", reader.text("prependFieldDelimiter", " ")),
        "transform": _transform(settings),
    }
    if "filterMessageRegex" in reader and is_streaming(settings):
        text["filter"] = reader.regex("filterMessageRegex")
    return text


def _transform(settings: Settings) -> Data | None:
    if "transformer.type" not in settings:
        return None
    settings.choice("transformer.type", ("regex_based_modifier",))
    modifier = settings.under(f"transformer.{settings.text('transformer.type')}")
    if modifier.text("encoding", "UTF-8").upper() not in ("UTF-8", "UTF8"):
        raise modifier.error(
            "encoding", "only UTF-8 is supported; remove it, convert-config, and set charset"
        )
    return {
        "regex": modifier.regex("regex"),
        "format": modifier.text("modifiedMessageFormat"),
        "append_newline": modifier.flag("appendNewLine", True),
    }


def _decider(settings: Settings) -> Data | None:
    if not (name := settings.text("logDecider", "")):
        return None
    older = "message" if settings.flag("processor.enableDeciderBasedSampling") else "none"
    sampling = settings.choice("processor.deciderBasedSampling", ("none", "message", "instance"), older)
    return {"name": verbatim(name), "sampling": sampling}
