"""Try a topic and every broker, without writing."""

from aiokafka.protocol.metadata import MetadataRequest

from agent.config.kafka import KafkaConfig
from agent.model import SinkError
from agent.sinks.kafka.cluster import Cluster, TopicError, advertised_brokers, read_layouts
from agent.sinks.kafka.connection import Connection


async def probe_topic(config: KafkaConfig, patience: float) -> str:
    cluster = Cluster(config, patience)
    cluster.seeds.refresh()
    topics = [] if config.derives_topic else [config.topic]
    try:
        seeds = await cluster.connect(sorted(cluster.seeds.addresses))
        problems = [str(seed) for seed in seeds.values() if isinstance(seed, SinkError)]
        connection = next((seed for seed in seeds.values() if isinstance(seed, Connection)), None)
        if connection is None:
            raise SinkError("; ".join(dict.fromkeys(problems)))
        response = await connection.request(MetadataRequest(topics, allow_auto_topic_creation=False))
        brokers = set(advertised_brokers(response).values())
        others = await cluster.connect(sorted(brokers - seeds.keys()))
    finally:
        cluster.close()
    problems += [f"advertised {other}" for other in others.values() if isinstance(other, SinkError)]
    partitions = ""
    for topic, layout in read_layouts(response, topics).items():
        if isinstance(layout, TopicError):
            problems.append(f"topic {topic}: {layout}")
        elif leaderless := layout.partitions - len(layout.leaders):
            problems.append(f"topic {topic}: no leader for {leaderless} of {layout.partitions} partitions")
        else:
            partitions = f", partitions: {layout.partitions}"
    if problems:
        raise SinkError("; ".join(problems))
    return f"topic {config.topic}{partitions}, brokers: {len(brokers)}"
