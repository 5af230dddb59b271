"""LogDriver's schema. Its merge job compares schemas as text, so not even the spacing may change."""

SCHEMA: bytes = (
    b'{"type":"record","name":"logBlock","fields":[{"name":"second","type":"long"},'
    b'{"name":"createTime","type":"long"},{"name":"blockNumber","type":"long"},'
    b'{"name":"logLines","type":{"type":"array","items":{"type":"record","name":"messageWithMillis",'
    b'"fields":[{"name":"ms","type":"long"},{"name":"eventId","type":"int","default":0},'
    b'{"name":"message","type":"string"}]}}}]}'
)
