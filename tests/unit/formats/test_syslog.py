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
