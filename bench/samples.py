"""Seeded sample records. Each is a %-template with one slot, for the record's serial number."""

import json
from random import Random

from bench.logs import Sample

SERIAL = "rid=%09d"

WORDS = (
    *("account", "basket", "catalog", "checkout", "coupon", "image", "invoice", "order"),
    *("payment", "price", "profile", "review", "search", "session", "stock", "token"),
)
_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0",
    "Mozilla/5.0 (Windows NT 10.0) Chrome/126.0",
    "Mozilla/5.0 (iPhone; iOS 17_5) Safari/604.1",
    "curl/8.5.0",
    "okhttp/4.12.0",
)
_FOREIGN_WORDS = "größe", "café", "корзина", "αναζήτηση", "注文", "결제", "قسيمة", "📦"


def _clock(position: int) -> str:
    minutes, seconds = divmod(position // 50, 60)
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"


def access_line(random: Random, position: int, query: str = "", agent: str = "") -> str:
    """A web server's combined format, about 180 bytes."""
    client = f"10.{random.randrange(256)}.{random.randrange(256)}.{random.randrange(1, 255)}"
    user = random.choice(("-", "-", f"user{random.randrange(10_000)}"))
    method = random.choice(("GET", "GET", "GET", "POST", "PUT"))
    path = f"/api/{random.choice(WORDS)}/{random.randrange(1_000_000)}?{SERIAL}{query}"
    status = random.choice((200, 200, 200, 200, 201, 304, 404, 500))
    return (
        f'{client} - {user} [03/Mar/2025:{_clock(position)} +0000] "{method} {path} HTTP/1.1" '
        f'{status} {random.randrange(100_000)} "https://www.example.com/{random.choice(WORDS)}" '
        f'"{random.choice(_AGENTS)}{agent}"'
    )


def long_access_line(random: Random, position: int) -> str:
    """About 20 kB, nearly all of it in the path."""
    pairs = (
        f"&{random.choice(WORDS)}={random.getrandbits(40):x}" for _ in range(random.randrange(900, 1300))
    )
    return access_line(random, position, query="".join(pairs))


def unicode_access_line(random: Random, position: int) -> str:
    """With words of two, three and four bytes a character."""
    query, agent = "&q=" + "+".join(random.sample(_FOREIGN_WORDS, 2)), " " + random.choice(_FOREIGN_WORDS)
    return access_line(random, position, query, agent)


def quoted_access_line(random: Random, position: int) -> str:
    """With JSON in the query, itself holding JSON: about 40 quotes and backslashes."""
    inner = json.dumps({word: word.title() for word in random.sample(WORDS, 2)}, separators=(",", ":"))
    outer = json.dumps({"sort": random.choice(WORDS), "by": "id", "where": inner}, separators=(",", ":"))
    return access_line(random, position, query=f"&filter={outer}")


def tiny_line(random: Random, position: int) -> str:
    """About 40 bytes."""
    return f"{SERIAL} {random.choice(WORDS)} took {random.randrange(500)} ms, ok={position % 9}"


def in_cri(sample: Sample) -> Sample:
    """As a container runtime writes its records."""

    def wrapped(random: Random, position: int) -> str:
        time = f"2025-03-03T{_clock(position)}.{random.randrange(10**9):09}Z"
        lines = sample(random, position).split("\n")
        # One record in twenty is on stderr. Multiline ones are not: they would leave in another order.
        stream = "stderr" if sample is access_line and not position % 20 else "stdout"
        return "\n".join(f"{time} {stream} F {line}" for line in lines)

    return wrapped


def docker_line(random: Random, position: int) -> str:
    """An access line as Docker's json-file driver writes it."""
    time, stream, _, line = in_cri(access_line)(random, position).split(" ", 3)
    return json.dumps({"log": f"{line}\n", "stream": stream, "time": time}, separators=(",", ":"))


def payload(random: Random, position: int) -> str:
    """Exactly 200 bytes, once it has its serial number."""
    return f"{access_line(random, position)} {random.randbytes(50).hex()}"[
        : 200 + len(SERIAL) - len(SERIAL % 0)
    ]


def short_line(random: Random, position: int) -> str:
    """About 55 bytes, for a broker that keeps millions in memory."""
    return f"{_clock(position)} INFO {SERIAL} served {random.choice(WORDS)} in {random.randrange(500)} ms"


def java_event(random: Random, position: int) -> str:
    """An application's log event. Every fifth carries a stack trace of 20 frames."""

    def class_name() -> str:
        return f"com.example.{random.choice(WORDS)}.{random.choice(WORDS).title()}Service"

    def frame() -> str:
        owner = class_name()
        return f"\tat {owner}.handle({owner.rpartition('.')[2]}.java:{random.randrange(20, 900)})"

    time = f"2025-03-03 {_clock(position)}.{random.randrange(1000):03}"
    origin = f"[worker-{random.randrange(16)}] {class_name()} - {SERIAL}"
    if position % 5 < 4:
        return f"{time} INFO  {origin} served {random.choice(WORDS)} in {random.randrange(500)} ms"
    exception = f"java.lang.IllegalStateException: no {random.choice(WORDS)}"
    return "\n".join([f"{time} ERROR {origin} request failed", exception, *(frame() for _ in range(20))])


def syslog_line(random: Random, position: int) -> str:
    """RFC 3164 as a syslog daemon writes it to a file, without the priority. About 130 bytes."""
    program = random.choice(("sshd", "cron", "postfix", "systemd", "haproxy"))
    return (
        f"Mar  3 {_clock(position)} web{random.randrange(40):02} {program}[{random.randrange(300, 65_536)}]: "
        f"{random.choice(WORDS)} request {SERIAL} of user{random.randrange(10_000)} "
        f"from 10.0.{random.randrange(256)}.{random.randrange(1, 255)} served in {random.randrange(500)} ms"
    )


def json_line(random: Random, position: int) -> str:
    """A structured logger's event, about 200 bytes."""
    event = {
        "time": f"2025-03-03T{_clock(position)}.{random.randrange(1000):03}Z",
        "level": random.choice(("info", "info", "info", "warn", "error")),
        "message": f"served {random.choice(WORDS)} {SERIAL}",
        "user": f"user{random.randrange(10_000)}",
        "http": {"path": f"/api/{random.choice(WORDS)}", "status": random.choice((200, 200, 304, 500))},
        "ms": random.randrange(500),
        "cached": random.random() < 0.5,
        "trace": f"{random.getrandbits(48):012x}",
    }
    return json.dumps(event, separators=(",", ":"))


def long_json_line(random: Random, position: int) -> str:
    """The same with a request's body, about 20 kB."""
    items = [
        {"sku": random.getrandbits(32), "name": random.choice(WORDS), "note": "ça va"} for _ in range(370)
    ]
    body = json.dumps(items, separators=(",", ":"), ensure_ascii=False)
    return f'{json_line(random, position)[:-1]},"items":{body}}}'
