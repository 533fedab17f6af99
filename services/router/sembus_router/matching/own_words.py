"""Find what the writer of a message wrote, among quoted mail, signatures, logs and the boilerplate of forms.

What is left out is overwritten with spaces, so a position in the result is a position in the message.
"""

import re
from typing import NamedTuple

import quotequail

_FEWEST_WORDS = 3  # fewer, as in "see below", say nothing without the rest
_WORDS_WITHOUT_LOGS = 4
_WORDS_WITHOUT_SUBJECT = 8
# The mail parser's time grows with the square of the lines, and with the cube of a line's length.
_MAIL_LINES = 200
_MAIL_LINE_CHARS = 200

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_NOT_NEWLINE = re.compile(r"[^\n]+")
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.MULTILINE)
# The mail parser takes 40 microseconds a line, so it is asked only where a line may introduce a quote.
_MAY_BE_MAIL = re.compile(
    r"^[ \t]*(?:>|[-_]{3}.*\w|_{32}|\*?(?:from|von|de|van|från|от кого)\*? ?:)"
    r"|(?:wrote|message|écrit |escribió|escreveu|geschreven|\(а\)|>):[ \t\r]*$| (?:schrieb|skrev|schreef) ",
    re.MULTILINE | re.IGNORECASE,
)
_REPLY_SUBJECT = re.compile(r"\A(?:subject: *)?(?:re|aw|fwd?): [^\t\n]*", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"^(?:--|(?:(?:best|kind|warm|with) ){0,2}(?:regards|wishes)|(?:many )?thanks,|thank you,|cheers|best"
    r"|(?:yours )?(?:sincerely|faithfully)|sent from my .{1,30}|get outlook for .{1,20})[,.! \r]*$(?s:.*)",
    re.MULTILINE | re.IGNORECASE,
)
_CODE = re.compile(r"```(?s:.*?)(?:```|\Z)|\{(code|noformat)\b(?s:.*?)(?:\{\1\}|\Z)")
_LOG_LINE = re.compile(
    r"""(?<=\n)[ \t]*(?:  # never the first line, which is often a title
        \[?(?:\d{2,4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2}[ ]+\d\d?[ ])?\d\d:\d\d:\d\d  # a time
        | \[?(?:\w+:)?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|SEVERE)\b       # a level
        | at[ ][\w$.<>/]+[ ]?\( | File[ ]".*",[ ]line[ ]\d | Traceback[ ]\( | Caused[ ]by: | \#\d+[ ]+0x
    ).*""",
    re.VERBOSE,
)
_BOILERPLATE = re.compile(
    r"<!--(?s:.*?)(?:-->|\Z)|</?[a-zA-Z][^<>\n]{0,300}>|https?://\S+|_No response_"
    r"|^[ \t]*(?:#{1,6} .*|\*\*[^\n]*\*\*:?[ \t\r]*$|[-*] \[[ xX]\].*)",
    re.MULTILINE,
)


class OwnWords(NamedTuple):
    written: str  # without quoted mail, signature and logs
    prose: str  # also without the boilerplate of forms


def own_words(text: str) -> OwnWords:
    written = _without(_SIGNATURE, _without_quotes(text))
    for pattern in (_CODE, _LOG_LINE):
        written = _without(pattern, written, _WORDS_WITHOUT_LOGS)
    return OwnWords(written, _without(_BOILERPLATE, written))


def _without_quotes(text: str) -> str:
    if "\n" not in text or not _MAY_BE_MAIL.search(text):
        return text
    lines = text.split("\n")
    clipped = "\n".join(line[-_MAIL_LINE_CHARS:] for line in lines[:_MAIL_LINES])
    mail = quotequail.unwrap(clipped)
    if mail and mail["type"] != "quote":
        top = mail.get("text_top")
        bottom = mail.get("text_bottom")
        first = clipped.count("\n", 0, clipped.find(top) + len(top)) + 1 if top else 0
        last = clipped.count("\n", 0, clipped.rfind(bottom)) if bottom else len(lines)
        own = "\n".join([*lines[:first], *map(_blank, lines[first:last]), *lines[last:]])
        if _has_words(_REPLY_SUBJECT.sub("", own), _FEWEST_WORDS):
            # The subject of a reply is the earlier writer's.
            text = _without(_REPLY_SUBJECT, own, _WORDS_WITHOUT_SUBJECT)
    return _without(_QUOTED_LINE, text)


def _without(pattern: re.Pattern[str], text: str, fewest: int = _FEWEST_WORDS) -> str:
    rest, found = pattern.subn(lambda match: _blank(match[0]), text)
    return rest if found and _has_words(rest, fewest) else text


def _blank(text: str) -> str:
    return _NOT_NEWLINE.sub(lambda line: " " * len(line[0]), text)


def _has_words(text: str, count: int) -> bool:
    return len(_WORD.split(text, count)) > count
