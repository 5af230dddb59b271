import pytest

from agent.formats.extraction import ABSENT
from agent.formats.syslog import Syslog
from agent.formats.timestamps import TimeParser

NOW = 1_725_000_000
TIME = {"timestamp": "2024-03-05T06:07:08Z"}
HOST = TIME | {"source_host": "web"}
GOOD = {
    "Mar  5 06:07:08 web sshd[12]: a: b\n\tc": HOST
    | {"program": "sshd", "processid": "12", "message": "a: b\n\tc"},
    "Mar 5 06:07:08 web last message repeated": HOST | {"message": "last message repeated"},
    "2024-03-05T06:07:08.123456+01:00 ::1 kernel:": {
        "timestamp": "2024-03-05T06:07:08.123456+01:00",
        "source_host": "::1",
        "program": "kernel",
        "message": "",
    },
    "<34>Mar  5 06:07:08 su: no\x1ehost": TIME
    | {"program": "su", "severity": "crit", "facility": "auth", "message": "no\x1ehost"},
    '<165>1 2024-03-05T06:07:08Z web app 7 ID4 [a b="\\"] "][c] \ufeffé': HOST
    | {"program": "app", "processid": "7", "msgid": "ID4", "structured_data": '[a b="\\"] "][c]'}
    | {"severity": "notice", "facility": "local4", "message": "é"},
    "<0>1 - - - - - -": {"severity": "emerg", "facility": "kern", "message": ""},
}
BAD = ["", "plain", ABSENT, "<192>Mar  5 06:07:08 web a: b", "Feb 30 06:07:08 web a: b"]
CASES = GOOD | {line: {"message": line} for line in BAD}


@pytest.mark.parametrize("line", CASES)
def test_a_line_has_only_its_own_columns(line):
    columns = Syslog(TimeParser(None, "UTC")).parse([line], NOW)
    assert columns == {name: [value] for name, value in CASES[line].items()}


def test_forms_mix_and_malformed_lines_are_counted():
    syslog = Syslog(TimeParser(None, "UTC"))
    for lines in list(CASES), [], ["<0>1 - - - - - -"], list(CASES)[::-1]:
        columns = syslog.parse(lines, NOW)
        events = [
            {name: value for name, value in zip(columns, row) if value is not ABSENT}
            for row in zip(*columns.values())
        ]
        assert events == [CASES[line] for line in lines]
    assert syslog.malformed == 2 * len(BAD)


def parse(line):
    columns = Syslog(TimeParser(None, "Europe/Lisbon")).parse([line], NOW)
    return {name: value for name, [value] in columns.items()}


@pytest.mark.parametrize("priority", ["", "<13>"])
@pytest.mark.parametrize(("between", "host"), [(" web ", "web"), (" ::1 ", "::1"), (": ", None)])
@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("Mar  5 06:07:08 2023", "2023-03-05T06:07:08Z"),
        ("Mar  5 2023 06:07:08", "2023-03-05T06:07:08Z"),
        ("2023 Jul  5 06:07:08", "2023-07-05T06:07:08+01:00"),
        ("2023 Jul  5 06:07:08.5 UTC", "2023-07-05T06:07:08.5Z"),
        ("Jul  5 06:07:08 UTC", "2024-07-05T06:07:08Z"),
        ("Jul  5 06:07:08 WEST", "2024-07-05T06:07:08+01:00"),
        ("Jul  5 06:07:08 -0700", "2024-07-05T06:07:08-07:00"),
        ("Jul  5 06:07:08 GMT+02:00", "2024-07-05T06:07:08+02:00"),
        ("Jul  5 06:07:08,25 2023 GMT", "2023-07-05T06:07:08.25Z"),
        ("Wed Jul  5 06:07:08 WEST 2023", "2023-07-05T06:07:08+01:00"),
        ("Jul 5 6:07:08 PM", "2024-07-05T18:07:08+01:00"),
        ("2024-03-05 06:07:08", "2024-03-05T06:07:08Z"),
        ("2024/03/05 06:07:08", "2024-03-05T06:07:08Z"),
        ("2024-03-05 06:07:08 +0100 CET", "2024-03-05T06:07:08+01:00"),
        ("2024-03-05T06:07:08,123Z", "2024-03-05T06:07:08.123Z"),
        ("2024-03-05T06:07:08+03", "2024-03-05T06:07:08+03:00"),
    ],
)
def test_every_part_of_the_time_is_taken_for_the_time(priority, written, between, host, time):
    event = parse(f"{priority}{written}{between}sshd[1]: a: b")
    assert [event.get(name) for name in ("timestamp", "source_host", "program", "message")] == [
        *(time, host, "sshd", "a: b")
    ]


@pytest.mark.parametrize("rest", ["sshd[1]: a b: c", "kernel: usb: c", "last message repeated"])
@pytest.mark.parametrize("host", ["WEST", "PM", "TEST", "UTC1", "2024-web", "2001:db8::1", "2001::", "1234"])
def test_a_host_that_resembles_a_part_of_the_time_is_a_host(host, rest):
    event = parse(f"Mar  5 06:07:08 {host} {rest}")
    assert (event["timestamp"], event["source_host"]) == ("2024-03-05T06:07:08Z", host)


def test_a_line_in_some_other_zones_abbreviation_is_kept_whole():
    assert parse(line := "Mar  5 06:07:08 CST web sshd: a") == {"message": line}
