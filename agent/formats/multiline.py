"""Records of several lines: a line in which the start pattern is found begins a new one."""

from agent.formats.framing import Ending, Frames
from agent.formats.lines import starts_of, tidy
from agent.formats.patterns import END_BYTE, CutOff, Joined, Pattern

# Each says what a line of a trace looks like; any other line starts a record.
_CONTINUATIONS = {
    "java": (
        r"\s|$|Caused by: |Suppressed: "
        r"|(?:[a-z_$][\w$]*\.)+[\w$]*(?:Exception|Error|Throwable)[\w$]*(?::|$)"
    ),
    "python": (
        r"\s|$|Traceback \(most recent call last\):|During handling of the above exception"
        r"|The above exception was the direct cause|(?:[a-z_]\w*\.)+[A-Z]\w*(?::|$)"
        r"|\w*(?:Error|Exception|Interrupt|Exit|Iteration|ExceptionGroup)(?::|$)"
    ),
    "go": (
        r"\s|$|goroutine \d+ .*\]:$|\[signal |created by |exit status \d+$|runtime stack:$"
        r"|\.\.\.\w.* elided\.\.\.$|(?:panic|[\w./%-]+\.[\w.()*\[\]·-]+)\(.*\)$"
    ),
}
PRESETS = {name: f"^(?!{continuation})" for name, continuation in _CONTINUATIONS.items()}

_START_WINDOW = 1 << 14  # of a line too long to hold, only this much decides whether it starts a record


class Multiline:
    is_text = True

    def __init__(self, start: Pattern, timeout: float) -> None:
        self.quiet_after = timeout
        self._start = start
        line = start.from_record_start("\n")
        self._boundary = None if line is None else Joined(rf"\n(?!\z)(?={line})")

    def frame(self, data: bytes, ending: Ending) -> Frames:
        whole = data.rfind(b"\n") + 1
        has_half_line = whole < len(data)
        if has_half_line and ending is Ending.FINAL:
            pieces = self._pieces(data + b"\n")
            consumed = len(data) - len(pieces[-1])
        else:
            pieces = self._pieces(data[:whole])
            # A half line may turn out to continue the last record, so it holds that record open.
            consumed = whole - len(pieces.pop()) - 1 if pieces and (has_half_line or not ending) else whole
        return Frames(tidy(pieces, data), consumed, lambda: starts_of(pieces)[:-1])

    def end_of_record(self, data: bytes) -> tuple[int, bool]:
        whole = data.rfind(b"\n") + 1
        if not whole:
            return len(data), False
        if len(data) - whole >= _START_WINDOW:
            data, whole = data + b"\n", len(data) + 1
        pieces = self._pieces(data[:whole])
        # Stop short of the newline: the next call must see it to know that a line starts after it.
        return (len(pieces[0]) + 1, True) if len(pieces) > 1 else (whole - 1, False)

    def _pieces(self, lines: bytes) -> list[bytes]:
        """Cut whole lines into records, each without its last newline."""
        if not lines:
            return []
        if pieces := self._pieces_at_once(lines):
            return pieces
        first, *others = lines[:-1].split(b"\n")
        groups = [[first]]
        for line in others:
            if self._starts_record(line):
                groups.append([])
            groups[-1].append(line)
        return list(map(b"\n".join, groups))

    def _pieces_at_once(self, lines: bytes) -> list[bytes] | None:
        has_cr = b"\r" in lines
        mixed_ends = has_cr and lines.count(b"\r\n") != lines.count(b"\n")
        if not self._boundary or mixed_ends or END_BYTE in lines or b"\0" in lines:
            return None
        marked = self._boundary.sub(END_BYTE, lines.replace(b"\r\n", b"\n") if has_cr else lines)
        if marked is None:
            return None
        if has_cr:
            marked = marked.replace(b"\n", b"\r\n").replace(END_BYTE, b"\r" + END_BYTE)
        pieces = marked.split(END_BYTE)
        pieces[-1] = pieces[-1][:-1]
        return pieces

    def _starts_record(self, line: bytes) -> bool:
        try:
            return (
                self._start.search(line.lstrip(b"\0").removesuffix(b"\r").decode(errors="replace"))
                is not None
            )
        except CutOff:
            return True
