"""Boom, LogDriver's Avro format for logs."""
