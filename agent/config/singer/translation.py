"""Put singer.properties and its stream files together as one configuration."""

import os

from agent.config.convert import verbatim
from agent.config.singer.files import main_settings, stream_settings
from agent.config.singer.pods import Pods
from agent.config.singer.readers import is_streaming, log_paths, reader_settings, reading
from agent.config.singer.settings import Data, Settings
from agent.config.singer.writers import kafka_writer, log_sink, report_sink

# Sink names key the watermarks, so each depends on its stream file's name alone.
# A log's name always holds a dot, and these do not.
HEARTBEAT_SINK = "heartbeat"
AUDIT_SINK = "logging_audit"
POD_PREFIX = "pods.."

_UNKNOWN = "n/a"
_PROVIDER = "com.pinterest.singer.environment.EnvVariableBasedEnvironmentProvider"
_INJECTOR = "com.pinterest.singer.writer.headersinjectors.LoggingAuditHeadersInjector"
_REFUSED_FLAGS = {
    "shadowModeEnabled": "run a copy with other brokers, no retention and its own --state-dir",
    "adminEnabled": "set it to false, and use `tailrace drain` for the socket's `stop`",
}
_REFUSED_KEYS = {
    "statsPusherHostPort": "remove it, and scrape /metrics or /stats.txt on singer.ostrichPort",
    "logs": "move each log's keys to a file conf.d/A.B.properties",
}


def from_singer(path: str) -> Data:
    main = main_settings(path)
    translation = _Translation(main.under("singer"))
    for name, settings in stream_settings(path, main.text("singer.configOverrideDir", "")).items():
        translation.add_log(name, settings)
        settings.list_unused()
    data = translation.data | _state_dir(main) | _http(main)
    main.list_unused()
    return data


def singer_state_dir(path: str) -> Data:
    """Reads no stream file, so that a broken one does not hide a running agent."""
    return _state_dir(main_settings(path))


def _state_dir(main: Settings) -> Data:
    key = "tailrace.stateDir"
    return {"state_dir": verbatim(main.text(key))} if key in main else {}


def _http(main: Settings) -> Data:
    if "DISABLE_OSTRICH_METRICS" in os.environ:
        return {}
    host, port = main.text("tailrace.httpHost", "127.0.0.1"), main.integer("singer.ostrichPort", 2047)
    return {main.placed("http", "singer.ostrichPort"): verbatim(f"{host}:{port}")}


class _Translation:
    def __init__(self, singer: Settings) -> None:
        _refuse_unsupported(singer)
        self._has_provider = bool(singer.text("environmentProviderClass", ""))
        self._pods = Pods(singer.under("kubernetes")) if singer.flag("kubernetesEnabled") else None
        self._sinks: Data = {}
        self._streams: Data = {}
        self.data: Data = {"sinks": self._sinks, "streams": self._streams}
        if singer.flag("heartbeatEnabled", True) and "heartbeat.intervalInSeconds" in singer:
            self._sinks[HEARTBEAT_SINK] = report_sink(
                kafka_writer(singer.under("heartbeat.writer"), "writerType")
            )
            seconds = singer.integer("heartbeat.intervalInSeconds", least=1)
            self.data["heartbeat"] = {"sink": HEARTBEAT_SINK, "interval": f"{seconds}s", "format": "singer"}
        if singer.flag("loggingAuditEnabled"):
            sender = kafka_writer(singer.under("loggingAudit.sender"), "type")
            self._sinks[AUDIT_SINK] = report_sink(sender, "logging_audit")

    def add_log(self, name: str, settings: Settings) -> None:
        writer = kafka_writer(settings.under("writer"), "type")
        paths, stream = log_paths(settings), reading(settings, name, self._provided("LOCALITY"))
        sink = log_sink(writer, stream["max_record_bytes"], self._has_provider) | self._headers(settings)
        if settings.flag("enableLoggingAudit"):
            self._audit(settings.under("loggingaudit"), writer, stream)
        on_host, namespaces = self._pods.scope(settings) if self._pods else (True, None)
        if on_host:
            self._add(name, {"paths": paths} | stream, sink)
        if self._pods and namespaces is not None:
            headers = self._pods.headers() if "origin_headers" in sink else {}
            sink = sink | {"origin_headers": sink.get("origin_headers", {}) | headers}
            self._add(POD_PREFIX + name, self._pods.stream(paths, namespaces, headers) | stream, sink)

    def _add(self, name: str, stream: Data, sink: Data) -> None:
        self._sinks[name] = sink
        self._streams[name] = stream | {"sinks": [name]}

    def _provided(self, variable: str) -> str:
        return verbatim(os.environ.get(variable, _UNKNOWN)) if self._has_provider else _UNKNOWN

    def _headers(self, settings: Settings) -> Data:
        injects = settings.flag("enableHeadersInjector")
        if injects and settings.text("headersInjectorClass", _INJECTOR) != _INJECTOR:
            raise settings.error(
                "headersInjectorClass",
                "cannot run a Java class; remove it, convert-config, and set `headers`",
            )
        sink: Data = {"singer_headers": is_streaming(settings), "singer_audit_headers": injects}
        reader = reader_settings(settings)
        if is_streaming(settings) and "prependEnvironmentVariables" in reader:
            variables = reader.text("prependEnvironmentVariables", "").split("|")
            sink["headers"] = {
                name: verbatim(os.environ[name]) for name in variables if name in os.environ
            } | {
                "availabilityZone": self._provided("LOCALITY"),
                "accountId": self._provided("ACCOUNT_ID"),
            }
            sink["origin_headers"] = {"hostname": "host", "file": "path"}
        return sink

    def _audit(self, audit: Settings, writer: Settings, stream: Data) -> None:
        if "thrift" in stream and audit.flag("skipCorruptedMessageAtCurrentStage"):
            stream["thrift"] = {"bad_checksum": "dead_letter"}
        if AUDIT_SINK in self._sinks:
            stream["singer"]["logging_audit"] = {
                "sink": AUDIT_SINK,
                audit.placed("sampling_rate", "samplingRate"): verbatim(audit.text("samplingRate", "1")),
                "start_here": audit.flag("startAtCurrentStage", True),
                "stop_here": audit.flag("stopAtCurrentStage"),
                "cluster": verbatim(writer.text("producerConfig.metadata.broker.serverset", "")),
            }


def _refuse_unsupported(singer: Settings) -> None:
    for key, instead in _REFUSED_FLAGS.items():
        if singer.flag(key):
            raise singer.error(key, f"is not supported; {instead}")
    for key, instead in _REFUSED_KEYS.items():
        if singer.items(key):
            raise singer.error(key, f"is not supported; {instead}")
    if singer.text("environmentProviderClass", "") not in ("", _PROVIDER):
        raise singer.error(
            "environmentProviderClass",
            f"cannot run a Java class; use {_PROVIDER}, and set LOCALITY and ACCOUNT_ID",
        )
