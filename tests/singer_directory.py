"""Write a Singer configuration directory of our own."""

THRIFT_LOG = {
    "logDir": "/var/log/app",
    "logStreamRegex": "app.log",
    "reader.type": "thrift",
    "writer.type": "kafka",
    "writer.kafka.topic": "events",
    "writer.kafka.producerConfig.bootstrap.servers": "127.0.0.1:1",
}
TEXT_READER = {
    "reader.type": "text",
    "reader.text.messageStartRegex": "^",
    "reader.text.numMessagesPerLogMessage": 1,
}


def write_properties(path, keys):
    """Values are written as they are, so they need the file's escapes. None leaves a key out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None))


def singer_directory(root, log=None, main=None):
    """With the log `team.app`, which is THRIFT_LOG with the changes in `log`."""
    directory = root / "singer"
    write_properties(directory / "singer.properties", main or {})
    write_properties(directory / "conf.d" / "team.app.properties", THRIFT_LOG | (log or {}))
    return directory
