"""Destinations. A client library is imported only when a configured sink needs it."""

from agent.config.schema import FileConfig, KafkaConfig, SinkConfig, StdoutConfig
from agent.model import Sink


def make_sink(config: SinkConfig) -> Sink:
    match config:
        case KafkaConfig():
            from agent.sinks.kafka.sink import KafkaSink

            return KafkaSink(config)
        case FileConfig():
            from agent.sinks.file import FileSink

            return FileSink(config)
        case StdoutConfig():
            from agent.sinks.stdout import StdoutSink

            return StdoutSink()
