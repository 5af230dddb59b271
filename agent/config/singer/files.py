"""Find and read the files of a Singer configuration directory."""

import os

from agent.config.document import list_directory
from agent.config.properties import Property, read_commons_properties
from agent.config.singer.settings import Settings, log
from agent.model import ConfigError

MAIN_FILE = "singer.properties"
_SUFFIX = ".properties"
_OVERRIDE = "override."

Properties = dict[str, Property]


def is_singer(path: str) -> bool:
    return os.path.isdir(path) or os.path.basename(path) == MAIN_FILE


def main_file(path: str) -> str:
    return os.path.join(path, MAIN_FILE) if os.path.isdir(path) else path


def main_settings(path: str) -> Settings:
    main = main_file(path)
    if main != path and not os.path.lexists(main):
        raise ConfigError(
            f"{path}: is a directory without {MAIN_FILE}; name a YAML file, or Singer's directory"
        )
    return Settings(main, read_commons_properties(main))


def stream_directory(path: str) -> str:
    return os.environ.get("SINGER_LOG_CONFIG_PATH") or os.path.join(
        os.path.dirname(main_file(path)), "conf.d"
    )


def stream_files(path: str) -> list[str]:
    return _listed(stream_directory(path))


def stream_settings(path: str, override_directory: str) -> dict[str, Settings]:
    """By log name."""
    has_overrides = override_directory and os.path.exists(override_directory)
    overrides = {
        file: read_commons_properties(file) for file in (_listed(override_directory) if has_overrides else ())
    }
    streams = {}
    for file in stream_files(path):
        name = os.path.basename(file).removesuffix(_SUFFIX)
        if "." in name:
            streams[name] = Settings(file, _overridden(file, overrides))
        else:
            log.warning("%s: is not read, as Singer reads only names of the form A.B%s", file, _SUFFIX)
    if not streams:
        raise ConfigError(f"{stream_directory(path)}: has no stream files, which are named A.B{_SUFFIX}")
    return streams


def _listed(directory: str) -> list[str]:
    return [file for file in list_directory(directory) if file.endswith(_SUFFIX)]


def _overridden(file: str, overrides: dict[str, Properties]) -> Properties:
    properties = read_commons_properties(file)
    for path, override in overrides.items():
        match = Settings(path, override, "match.config.")
        key, value = match.text("name"), match.text("value")
        if key in properties and Settings(file, properties).text(key, "") == value:
            properties |= {
                name.removeprefix(_OVERRIDE): found
                for name, found in override.items()
                if name.startswith(_OVERRIDE)
            }
    return properties
