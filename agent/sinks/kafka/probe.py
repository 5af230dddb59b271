"""Try a topic and every broker, without writing."""

from aiokafka.protocol.metadata import MetadataRequest

from agent.config.kafka import KafkaConfig
from agent.config.values import split_address
from agent.model import SinkError
from agent.sinks.kafka.cluster import Cluster, advertised_brokers, read_layout
from agent.sinks.kafka.connection import Connection


async def probe_topic(config: KafkaConfig, patience: float) -> str:
    cluster = Cluster(config.brokers, config.topic, patience)
    try:
        seeds = await cluster.connect(sorted({split_address(broker) for broker in config.brokers}))
        problems = [str(seed) for seed in seeds.values() if isinstance(seed, SinkError)]
        connection = next((seed for seed in seeds.values() if isinstance(seed, Connection)), None)
        if connection is None:
            raise SinkError("; ".join(problems))
        response = await connection.request(MetadataRequest([config.topic], allow_auto_topic_creation=False))
        brokers = set(advertised_brokers(response).values())
        others = await cluster.connect(sorted(brokers - seeds.keys()))
    finally:
        cluster.close()
    problems += [f"advertised {other}" for other in others.values() if isinstance(other, SinkError)]
    try:
        layout = read_layout(response)
        if leaderless := layout.partitions - len(layout.leaders):
            raise SinkError(f"no leader for {leaderless} of {layout.partitions} partitions")
    except SinkError as error:
        problems.append(f"topic {config.topic}: {error}")
    if problems:
        raise SinkError("; ".join(problems))
    return f"topic {config.topic}, partitions: {layout.partitions}, brokers: {len(brokers)}"
