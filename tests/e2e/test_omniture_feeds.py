import gzip
import hashlib
import io
import json
import tarfile
import zipfile
from datetime import datetime
from decimal import Decimal

import pytest

from agent.archive.omniture import feed_columns, read_feed
from tests.installation import append
from tests.waiting import wait_until

HEADER = b"visid_high\tcurr_rate\tdate_time\tcountry\tpage\n"
FIRST = b"18446744073709551615\t123456789012.123456789012\t2015-02-10 01:02:03\t1\tcaf\xe9\\\tau\\\nlait\n"
ROWS = FIRST + b"7\t\t\t2\ta\\\\\n"
TABLES = {"column_headers.tsv": HEADER, "country.tsv": b"1\tCura\xe7ao\n2\tPeru\n"}
SCHEMA = {
    "columnHeaders": HEADER.decode(),
    "columnHeaderDelimiter": "\t",
    "longColumns": ["visid_high"],
    "decimalColumns": ["curr_rate"],
    "timestampColumns": ["date_time"],
}


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def deliver(folder, form, rows=ROWS, count=2):
    path = folder / f"suite_2015-02-10.{form}"
    if form == "tar.gz":
        write_tar(path, {"hit_data.tsv": rows, **TABLES})
    elif form == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in {"hit_data.tsv": rows, **TABLES}.items():
                archive.writestr(name, data)
    elif form == "txt":
        write_tar(tables := folder / "suite_2015-02-10-lookup_data.tar.gz", TABLES)
        (part := folder / "01-suite_2015-02-10.tsv.gz").write_bytes(gzip.compress(rows))
        text = f"Datafeed-Manifest-Version: 1.0\nLookup-Files: 1\nData-Files: 1\nTotal-Records: {count}\n"
        for key, file in ("Lookup", tables), ("Data", part):
            data = file.read_bytes()
            text += f"\n{key}-File: {file.name}\nMD5-Digest: {hashlib.md5(data).hexdigest()}\n"
            text += f"File-Size: {len(data)}\n"
        path.write_text(f"{text}Record-Count: {count}\n")
    else:
        path.write_bytes(gzip.compress(rows) if form == "tsv.gz" else rows)
        for name, data in TABLES.items():
            (folder / name).write_bytes(data)
    return path


@pytest.fixture
def schema(tmp_path):
    (path := tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    return str(path)


def ship(site, *arguments, **options):
    done = site.tailrace("ship", "--format", "omniture", *arguments, **options)
    return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize("form", ["tsv", "tsv.gz", "tar.gz", "zip", "txt"])
def test_every_form_of_delivery(site, form):
    path = deliver(site.logs, form)
    events, _ = ship(site, site.logs / "*" if form == "txt" else path, "--lookups")
    assert [(event["offset"], event["page"], event["country_name"]) for event in events] == [
        (0, "café au lait", "Curaçao"),
        (len(FIRST), "a\\", "Peru"),
    ]
    batches = read_feed(f"file://{path}", keep_escapes=True, wanted=["page"], problems=pytest.fail)
    assert list(batches) == [{"page": ["café\tau\nlait", "a\\"]}]


def test_types_lose_no_digits(site, schema):
    path = deliver(site.logs, "tsv")
    (event, _), _ = ship(site, path, "--schema", schema, "--keep-escapes")
    assert (event["visid_high"], event["curr_rate"]) == (2**64 - 1, Decimal("123456789012.123456789012"))
    assert (event["date_time"], event["page"]) == ("2015-02-10T01:02:03", "café\tau\nlait")
    (batch,) = read_feed(str(path), schema=schema, problems=pytest.fail)
    assert batch["date_time"] == [datetime(2015, 2, 10, 1, 2, 3), None]
    assert feed_columns(str(path), schema=schema)["visid_high"] == "unsigned"


def test_without_a_header_the_row_is_the_message(site):
    events, _ = ship(site, "-", input=b"a\\\tb\tc\t\n")
    assert [event["message"] for event in events] == ["a b\tc\t"]


@pytest.mark.parametrize("form", ["tsv", "zip"])
def test_bad_rows_are_set_aside_and_their_neighbours_ship(site, schema, form):
    path = deliver(site.logs, form, b"1\t2\nx\t\t\t\t\n" + b"long\\\n" * 400_000 + b"\n" + ROWS)
    events, errors = ship(site, path, "--schema", schema, status=1)
    assert [event["page"] for event in events] == ["café au lait", "a\\"]
    assert "3 records could not be sent" in errors
    causes = []
    list(read_feed(str(path), schema=schema, problems=lambda where, cause: causes.append(cause)))
    assert causes == [
        "the row has 2 columns, not 5",
        "the value of visid_high is not an unsigned 64-bit integer",
        "the row is over 1MiB",
    ]


def test_a_manifest_is_checked(site):
    path = deliver(site.logs, "txt", count=3)
    assert "has 2 rows, but the manifest says 3" in ship(site, path, status=1)[1]
    (site.logs / "01-suite_2015-02-10.tsv.gz").write_bytes(gzip.compress(ROWS, mtime=1))
    events, errors = ship(site, path, status=1)
    assert not events
    assert "MD5 digest" in errors


def test_an_archive_that_is_cut_short_fails(site):
    path = deliver(site.logs, "tar.gz")
    path.write_bytes(path.read_bytes()[:-6])
    assert "damaged or cut short" in ship(site, path, status=1)[1]


@pytest.mark.parametrize("form", ["tar.gz", "zip", "txt"])
def test_a_tailed_stream_never_ships_an_archive_as_rows(site, form):
    deliver(site.root, form).rename(site.logs / "feed.log")
    site.configure(format="omniture")
    assert "cannot be tailed" in site.once(status=1).stderr
    assert not site.shipped()


def test_tailing_waits_for_the_end_of_a_row(site, schema):
    site.configure(format="omniture", schema=schema)
    append(site.logs / "hits.log", FIRST + FIRST[:-5])
    daemon = site.start()
    wait_until(site.shipped, 15, "the first row")
    append(site.logs / "hits.log", FIRST[-5:])
    wait_until(lambda: len(site.shipped()) > 1, 15, "the second row")
    daemon.stop()
    assert [(event["offset"], event["page"]) for event in site.events()] == [
        (0, "café au lait"),
        (len(FIRST), "café au lait"),
    ]


@pytest.mark.parametrize("form", ["zip", "txt"])
def test_a_delivery_ships_once_to_each_sink(site, form):
    path, state = deliver(site.logs, form, ROWS * 5000, 10_000), ("--state-dir", site.root / "marks")
    assert len(ship(site, path, *state)[0]) == 10_000
    assert ship(site, path, *state)[0] == []
    for _ in range(2):
        assert ship(site, path, *state, "--to", "-", "--to", f"boom:{site.root / 'boom'}")[0] == []
        assert site.tailrace("grep", "-c", "", site.root / "boom").stdout == b"10000\n"
    assert len(ship(site, deliver(site.logs, form), *state)[0]) == 2


def test_a_delivery_that_fails_its_count_is_reported_again_and_not_repeated(site):
    arguments = deliver(site.logs, "txt", count=3), "--state-dir", site.root / "marks"
    for count in 2, 0:
        events, errors = ship(site, *arguments, status=1)
        assert len(events) == count
        assert "the manifest says 3" in errors


def test_tailed_rows_wait_for_their_header(site):
    site.configure(format="omniture", paths=[str(site.logs / "hit_data.tsv")])
    append(site.logs / "hit_data.tsv", ROWS)
    daemon = site.start()
    wait_until(lambda: "wait for column_headers.tsv" in daemon.log, 15, "the complaint")
    (site.root / "header").write_bytes(HEADER)
    (site.root / "header").rename(site.logs / "column_headers.tsv")
    wait_until(lambda: len(site.shipped()) == 2, 30, "the rows")
    daemon.stop()
    assert [event["page"] for event in site.events()] == ["café au lait", "a\\"]
