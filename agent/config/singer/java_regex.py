"""Where a Java regex and ours spell one thing differently, or mean different things by one spelling."""

import re

# Java's POSIX classes are ASCII, whereas PCRE's properties of the same names are not.
_CLASSES = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "XDigit": "0-9a-fA-F",
    "Punct": r"!-/:-@\[-`{-~",
    "Graph": "!-~",
    "Print": " -~",
    "Blank": r" \t",
    "Space": r" \t-\r",
    "Cntrl": r"\x00-\x1f\x7f",
    "ASCII": r"\x00-\x7f",
}
_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\[pP]\{\w+\}|\\.|\[\^?\]?|&&|\(\?[a-z]*U|.", re.DOTALL)
_SET = re.compile(r"\\([dswDSW]|[pP]\{.*)")


def from_java(pattern: str) -> str:
    """Raises ValueError for what cannot be translated."""
    parts: list[str] = []
    in_class, previous = False, ""
    for token in _TOKEN.findall(pattern):
        ours, members = token, _CLASSES.get(token[3:-1]) if token[:2].lower() == r"\p" else None
        if in_class and (token[0] == "[" or token == "&&" or (members and token[1] == "P")):
            raise ValueError(r"only Java has [, && or \P inside [...]; write one plain class, or a lookahead")
        if members:
            ours = members if in_class else f"[{'^' * (token[1] == 'P')}{members}]"
        elif in_class and token == "-" and _SET.fullmatch(previous):
            ours = r"\-"
        elif not in_class and token.startswith("(?"):
            raise ValueError(r"Java's flag U means ungreedy here; remove it, and write \p{L} for any letter")
        in_class, previous = token[0] == "[" or (in_class and token != "]"), token
        parts.append(ours)
    return "".join(parts)
