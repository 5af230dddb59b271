"""Destinations. A client library is imported only when a configured sink needs it."""

from agent.config.beanstalk import BeanstalkConfig
from agent.config.boom import BoomConfig
from agent.config.elasticsearch import ElasticsearchConfig
from agent.config.kafka import KafkaConfig
from agent.config.schema import FileConfig, PluginConfig, SinkConfig, StdoutConfig
from agent.model import ConfigError, Sink
from agent.plugins import make_plugin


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
        case BoomConfig():
            from agent.sinks.boom.sink import BoomSink

            return BoomSink(config)
        case PluginConfig():
            sink = make_plugin("sinks", config.plugin, **config.options)
            if not isinstance(sink, Sink):
                raise ConfigError(f"{config.plugin} is not a subclass of agent.model.Sink")
            return sink
        case FileConfig():
            from agent.sinks.file import FileSink

            return FileSink(config)
        case StdoutConfig():
            from agent.sinks.stdout import StdoutSink

            return StdoutSink()
