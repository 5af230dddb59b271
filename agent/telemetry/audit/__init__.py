"""The audit: what was delivered where, declared by the agent and checked against Kafka."""
