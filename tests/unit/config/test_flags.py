import pytest

from agent.config.flags import config_from_flags
from agent.model import ConfigError


def flags(url, multiline=None):
    return config_from_flags(["-"], [url], [], [], {}, multiline, None)


@pytest.mark.parametrize("scheme", ["kafka", "es+http"])
def test_case_and_a_trailing_slash_change_nothing(scheme):
    typed = flags(f"{scheme.upper()}://127.0.0.1:1/logs/", "Java")
    assert typed == flags(f"{scheme}://127.0.0.1:1/logs", "java")


def test_a_login_in_a_url_is_not_printed():
    with pytest.raises(ConfigError, match="takes no login") as error:
        flags("kafka://jo:hunter2@127.0.0.1:1/logs")
    assert "hunter2" not in str(error.value)
