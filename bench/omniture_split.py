"""Time the splitting of Omniture rows against the csv module: python bench/omniture_split.py"""

import csv
import io
import random
import time
from collections.abc import Callable

from agent.formats.omniture.rows import CHARSET, cut_rows, row_texts, split_fields

COLUMNS, ROWS_A_READ, READS, ROUNDS = 227, 240, 40, 15


def one_read() -> bytes:
    """Rows of about 1 KB, most of whose fields are empty. One in sixty has an escape."""
    chance = random.Random(1)
    values = ["", "0", "Y", "1130770920", "Home Page", "http://shop.example/software/catalogue?item=1234567"]
    rows = [chance.choices(values, [66, 14, 5, 4, 5, 6], k=COLUMNS) for _ in range(ROWS_A_READ)]
    for row in rows[::60]:
        row[9] = "Category\\\nAccessories"
    return "".join("\t".join(row) + "\n" for row in rows).encode(CHARSET)


def ours(data: bytes) -> list[list[str]]:
    texts = row_texts(cut_rows(data, is_last=False).records, CHARSET, keep_escapes=True)
    return split_fields(texts, keep_escapes=True)


def ours_with_spaces(data: bytes) -> list[list[str]]:
    texts = row_texts(cut_rows(data, is_last=False).records, CHARSET, keep_escapes=False)
    return split_fields(texts, keep_escapes=False)


def csv_module(data: bytes) -> list[list[str]]:
    file = io.TextIOWrapper(io.BytesIO(data), CHARSET, newline="")
    return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE, escapechar="\\"))


def seconds(split: Callable[[bytes], list[list[str]]], data: bytes) -> float:
    start = time.process_time()
    for _ in range(READS):
        split(data)
    return time.process_time() - start


def main() -> None:
    data, splitters = one_read(), [csv_module, ours, ours_with_spaces]
    assert ours(data) == csv_module(data)
    best = list(map(min, zip(*([seconds(split, data) for split in splitters] for _ in range(ROUNDS)))))
    for split, taken in zip(splitters, best):
        print(
            f"{split.__name__:17} {taken * 1e6 / READS / ROWS_A_READ:5.2f} µs a row, {best[0] / taken:.2f}x"
        )


if __name__ == "__main__":
    main()
