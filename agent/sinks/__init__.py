"""Destinations. A client library is imported only when a configured sink needs it."""

from agent.config.beanstalk import BeanstalkConfig
from agent.config.elasticsearch import ElasticsearchConfig
from agent.config.kafka import KafkaConfig
from agent.config.schema import FileConfig, SinkConfig, StdoutConfig
from agent.model import Sink


def make_sink(config: SinkConfig) -> Sink:
    match config:
        case KafkaConfig():
            from agent.sinks.kafka.sink import KafkaSink

            return KafkaSink(config)
        case ElasticsearchConfig():
            from agent.sinks.elasticsearch.sink import ElasticsearchSink

            return ElasticsearchSink(config)
        case BeanstalkConfig():
            from agent.sinks.beanstalk import BeanstalkSink

            return BeanstalkSink(config)
        case FileConfig():
            from agent.sinks.file import FileSink

            return FileSink(config)
        case StdoutConfig():
            from agent.sinks.stdout import StdoutSink

            return StdoutSink()
