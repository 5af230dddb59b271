import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from agent.formats.extraction import ABSENT
from agent.formats.timestamps import TimeParser


def at(day):
    return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()


NOW = at("2024-09-01")


def read(text, format=None, zone="UTC", now=NOW):
    (result,) = TimeParser(format, zone).to_rfc3339([text], now)
    return result


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("2024-03-05T06:07:08.120-00:00", None, "2024-03-05T06:07:08.120-00:00"),
        ("2024-03-05 06:07:08,123", None, "2024-03-05T06:07:08.123Z"),
        ("2024-03-05 06:07:08 +0530", None, "2024-03-05T06:07:08+05:30"),
        ("2024/03/05 06:07:08", None, "2024-03-05T06:07:08Z"),
        ("2016-12-31T23:59:60Z", None, "2016-12-31T23:59:59Z"),
        ("Mar  5 06:07:08", None, "2024-03-05T06:07:08Z"),
        ("05/Mar/2024:06:07:08 -0700", None, "2024-03-05T06:07:08-07:00"),
        ("Tue Mar 05 06:07:08.000123 2024", None, "2024-03-05T06:07:08.000123Z"),
        ("2024.3.5 6:07 pm", None, "2024-03-05T18:07:00Z"),
        ("20240305T060708Z", None, "2024-03-05T06:07:08Z"),
        ("2024-03-05 06:07:08.5 +0100 CET", None, "2024-03-05T06:07:08.5+01:00"),
        ("2024-03-05T06:07:08+01:00[Europe/Paris]", None, "2024-03-05T06:07:08+01:00"),
        ("05-Mar-2024 06:07:08.123", None, "2024-03-05T06:07:08.123Z"),
        ("Mar 05, 2024 12:07:08 AM", None, "2024-03-05T00:07:08Z"),
        ("Tue Mar  5 06:07:08 UTC 2024", None, "2024-03-05T06:07:08Z"),
        ("Tue, 05 Mar 2024 06:07:08 GMT", None, "2024-03-05T06:07:08Z"),
        ("Tue Mar 05 2024 06:07:08 GMT-0500 (Eastern Standard Time)", None, "2024-03-05T06:07:08-05:00"),
        ("1709618828123456789", None, "2024-03-05T06:07:08.123456789Z"),
        ("1709618828", None, "2024-03-05T06:07:08Z"),
        ("1709618828045", None, "2024-03-05T06:07:08.045Z"),
        ("1709618828.5", "epoch", "2024-03-05T06:07:08.5Z"),
        ("1709618828", "epoch_ms", "1970-01-20T18:53:38.828Z"),
        ("7", "epoch_ms", "1970-01-01T00:00:00.007Z"),
        ("01/02/2024 12:30 am", "%d/%m/%Y %I:%M %p", "2024-02-01T00:30:00Z"),
        ("TUESDAY 5 mARCH 24", "%A %e %B %y", "2024-03-05T00:00:00Z"),
        ("081109 203615", "%y%m%d %H%M%S", "2008-11-09T20:36:15Z"),
        ("2024-366 01:02:03", "%Y-%j %T", "2024-12-31T01:02:03Z"),
    ],
)
def test_forms(text, format, expected):
    assert read(text, format) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", ABSENT, "01/02/2024 10:00:00", "404", "Feb 30 00:00:00", "0000-01-01 00:00:00"),
        *("05.03.2024 06:07:08", "2024-03-05 06:07:08 CST"),
        *("2023-02-29T00:00:00.1Z", "2024-01-01T00:00:61.1Z", "2024-01-01T00:00:00+25:00"),
        *("2024-01-01T00:00:00.1Z\n2024-01-01T00:00:00.1Z", "2024-01-01T00:00:00.\u0663Z"),
    ],
)
def test_what_is_not_a_time(text):
    assert read(text) is None


@pytest.mark.parametrize("format", ["%Q", "%Y-%m-%d %", "yyyy-MM-dd", "%H:%M", "%F %Y", ""])
def test_bad_format(format):
    with pytest.raises(ValueError, match="time format"):
        TimeParser(format, "UTC")


def test_f43_a_missing_year_is_the_nearest_plausible():
    parser = TimeParser(None, "UTC")
    for text, today, year in [
        ("Dec 31 23:59:59", "2025-01-01", "2024"),
        ("Dec 31 23:59:59", "2025-12-31", "2025"),
        ("Jan  1 00:00:01", "2024-12-31", "2025"),
        ("Feb 29 12:00:00", "2025-03-01", "2024"),
        ("Feb  1 12:00:00", "2025-11-01", "2025"),
    ]:
        assert parser.to_rfc3339([text], at(today))[0][:4] == year


@pytest.fixture(params=["Europe/London", "local"])
def london(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/London" if request.param == "local" else "Asia/Tokyo")
        time.tzset()
        yield request.param
    time.tzset()


def test_f44_the_offset_follows_each_date(london):
    assert read("2024-01-15 12:00:00", zone=london) == "2024-01-15T12:00:00Z"
    assert read("2024-08-15 12:00:00", zone=london) == "2024-08-15T12:00:00+01:00"
    assert read("2024-10-27 01:30:00", zone=london) == "2024-10-27T01:30:00+01:00"
    assert read("2024-03-31 01:30:00", zone=london) == "2024-03-31T01:30:00Z"
    assert read("2024-08-15 12:00 BST", "%F %R %Z", london) == "2024-08-15T12:00:00+01:00"
    assert read("2024-08-15 12:00 EST", "%F %R %Z", london) is None


@pytest.mark.parametrize(
    "written", ["%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%dT%H:%M:%S.%f+00:00", "%a %b %d %H:%M:%S.%f %Y", "s", "ms"]
)
def test_a_batch_agrees_with_datetime(written):
    chance, moment = random.Random(1), datetime(2023, 12, 31, 23, 58, tzinfo=UTC)
    texts, expected = [], []
    for _ in range(2000):
        moment += timedelta(milliseconds=chance.randint(-200, 400))
        ms = round(moment.timestamp() * 1000)
        text = {"s": f"{ms // 1000}.{ms % 1000:03}", "ms": str(ms)}.get(written) or moment.strftime(written)
        is_spoilt = chance.random() < 0.02
        texts.append(text[:-1] + "x" if is_spoilt else text)
        expected.append(None if is_spoilt else ms)
    assert TimeParser(None, "UTC").to_epoch_ms(texts, NOW) == expected
