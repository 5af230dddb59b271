"""An idempotent Kafka producer that works in whole record batches."""
