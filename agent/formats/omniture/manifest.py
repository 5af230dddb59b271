"""The manifest that lists a delivery's files."""

from msgspec import Struct

from agent.formats.omniture.rows import FeedError

MANIFEST_START = b"Datafeed-Manifest-Version"


class Listed(Struct, frozen=True):
    name: str
    digest: str
    size: int
    rows: int | None  # None for a lookup file


def parse_manifest(data: bytes) -> list[Listed]:
    head: dict[str, str] = {}
    sections = [head]
    for line in data.decode("utf-8-sig", "replace").splitlines():
        key, _, value = map(str.strip, line.partition(":"))
        if key in ("Data-File", "Lookup-File"):
            sections.append({})
        sections[-1][key] = value
    try:
        files = list(map(_listed, sections[1:]))
        counts = [file.rows for file in files if file.rows is not None]
        totals = {
            "Data-Files": len(counts),
            "Lookup-Files": len(files) - len(counts),
            "Total-Records": sum(counts),
        }
        for key, total in totals.items():
            if int(head[key]) != total:
                raise FeedError(f"the manifest says {key}: {int(head[key])}, but lists {total}")
    except KeyError as error:
        raise FeedError(f"the manifest lacks a line {error.args[0]}") from None
    except ValueError as error:
        raise FeedError(f"the manifest has a count that is not a number ({error})") from None
    if len({file.name for file in files}) < len(files):
        raise FeedError("the manifest lists a file twice")
    return files


def _listed(section: dict[str, str]) -> Listed:
    is_data = "Data-File" in section
    name = section["Data-File" if is_data else "Lookup-File"]
    if not name.strip(".") or not name.isprintable() or "/" in name:
        raise FeedError(f"the manifest lists {name[:100]!r}, which is not the name of a file beside it")
    rows = int(section["Record-Count"]) if is_data else None
    return Listed(name, section["MD5-Digest"].lower(), int(section["File-Size"]), rows)
