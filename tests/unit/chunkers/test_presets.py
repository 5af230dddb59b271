import pytest

from agent.chunkers.presets import PRESETS
from agent.formats.extraction import ABSENT, Extractor
from agent.formats.patterns import Pattern
from agent.formats.timestamps import TimeParser

WHEN = "05/Mar/2024:06:07:08 +0000"
CASES = [
    (
        "nginx_access",
        rf'2001:db8::1 - - [{WHEN}] "GET /a\"b HTTP/1.1" 200 5 "-" "x \"y\"" "10.0.0.1"',
        {"client": "2001:db8::1", "timestamp": WHEN, "method": "GET", "path": r"/a\"b"}
        | {"protocol": "HTTP/1.1", "status": "200", "bytes": "5", "user_agent": r"x \"y\""}
        | {"forwarded_for": "10.0.0.1"},
    ),
    (
        "apache_access",
        rf'a.example:80 ::1 - jo b [{WHEN}] "\x16\x03" 400 -',
        {"vhost": "a.example:80", "client": "::1", "user": "jo b", "timestamp": WHEN}
        | {"request": r"\x16\x03", "status": "400"},
    ),
    (
        "nginx_error",
        '2024/03/05 06:07:08 [error] 1#2: *3 a, b, client: ::1, server: , request: "GET /", host: "h"',
        {"timestamp": "2024/03/05 06:07:08", "level": "error", "pid": "1", "tid": "2", "connection": "3"}
        | {"detail": "a, b", "client": "::1", "request": "GET /", "host": "h"},
    ),
    (
        "apache_error",
        "[Tue Mar 05 06:07:08.123456 2024] [core:error] [pid 1:tid 2] [client ::1:80] AH00126: bad",
        {"timestamp": "Tue Mar 05 06:07:08.123456 2024", "module": "core", "level": "error", "pid": "1"}
        | {"tid": "2", "client": "::1", "port": "80", "code": "AH00126", "detail": "bad"},
    ),
    (
        "apache_error",
        "[Tue Mar 05 06:07:08 2024] [error] [client ::1] no",
        {"timestamp": "Tue Mar 05 06:07:08 2024", "level": "error", "client": "::1", "detail": "no"},
    ),
    (
        "sshd",
        "Mar  5 06:07:08 web sshd[1]: Accepted publickey for user from ::1 port 22 ssh2: RSA 12:ab",
        {"event": "Accepted", "method": "publickey", "user": "user", "client": "::1", "port": "22"},
    ),
    (
        "sshd",
        "Failed none for invalid user a from 10.0.0.9 port 1 from 10.0.0.1 port 2 ssh2",
        {"event": "Failed", "method": "none", "account": "invalid", "user": "a from 10.0.0.9 port 1"}
        | {"client": "10.0.0.1", "port": "2"},
    ),
    ("sshd", "Invalid user a from 10.0.0.1", {"event": "Invalid user", "user": "a", "client": "10.0.0.1"}),
    (
        "sshd",
        "Connection closed by authenticating user root 10.0.0.1 port 2 [preauth]",
        {"event": "Connection closed by", "user": "root", "client": "10.0.0.1", "port": "2"},
    ),
    ("logfmt", 'a=1 b="x y" c= flag', {}),
]


@pytest.mark.parametrize(("name", "line", "fields"), CASES)
def test_fields(name, line, fields):
    preset = PRESETS[name]
    pattern = Pattern(preset.regex)
    assert pattern.confined() is not None
    assert preset.types.keys() <= set(pattern.names)
    assert pattern.search(line) == fields
    found = Extractor(pattern).run(["Failed to start, a=1", line])
    assert list(found.hits) == [1]
    assert {name: value for name, (value,) in found.columns.items() if value is not ABSENT} == fields
    if "timestamp" in fields:
        (time,) = TimeParser(preset.timestamp_format, "UTC").to_rfc3339([fields["timestamp"]], 0)
        assert time.startswith("2024-03-05T06:07:08")


def test_logfmt_quoting():
    pairs = PRESETS["logfmt"].pairs(r'a=b=c msg="say \"x=1\"\n\u00e9\\" empty= flag')
    assert pairs == {"a": "b=c", "msg": 'say "x=1"\né\\', "empty": "", "flag": "true"}
