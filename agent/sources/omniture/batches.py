"""A delivery's rows as batches."""

import time
from collections.abc import Callable, Iterator

from agent.formats.framing import NOT_A_RECORD
from agent.formats.omniture.rows import row_texts
from agent.model import Batch, Origin
from agent.sources.omniture.delivery import Delivery
from agent.sources.oversize import Oversize, reject_oversize, too_large
from agent.sources.rules import Rules


def batches_of(delivery: Delivery, rules: Rules, origin_of: Callable[[str], Origin]) -> Iterator[Batch]:
    """`origin_of` is given the name of a data file."""
    oversize, start, limit = None, 0, rules.max_record_bytes
    for span in delivery.rows(rules.charset, limit):
        texts = row_texts(span.rows, span.charset, keep_escapes=rules.keeps_escapes)
        records = list(map(str.encode, texts))
        batch = Batch(origin_of(span.file), span.start, span.end, records, span.offsets.copy, time.time())
        reject_oversize(batch, limit)
        if span.oversize is not None:
            if not oversize:
                oversize, start = Oversize(span.start, span.charset, rules.state_dir), span.start
            oversize.append(span.oversize)
            if not span.ends_row:
                continue
            reject = too_large(start, oversize.finish(), oversize.body, limit)
            reject.reason = NOT_A_RECORD + reject.reason
            batch.start, batch.rejects, oversize = start, [reject], None
        yield batch
