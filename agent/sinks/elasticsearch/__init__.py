"""The Elasticsearch sink, which also serves OpenSearch."""
