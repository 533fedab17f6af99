"""Find where a writer says what the message is not about. An embedding would count that topic as asked for.

A denial speaks of the message ("not about billing") or waves a topic away ("forget the refund"). A complaint
that something does not happen ("I cannot log in") is a request, and stays.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sembus_router.matching.passages import Bounds

_TOPIC_CHARS = 120
_FEWEST_OTHER_WORDS = 2

_NOT = r"(?:\bnot|n't|(?<=is|as|do|es|id)nt)(?: (?:really|actually|even|exactly|at all))?"
_CLAUSE_START = r"(?:^|(?<=[,.;:!?(\n\t\u2013\u2014-])|(?<=\band )|(?<=\bbut )) ?(?:(?:please|just|so|oh) )*"
_ABOUT = r"(?:about|regarding|concerning)"
_MATTER = r"(?:question|issue|problem|matter|request|query|complaint|concern|trouble|topic|point|thing)s?"
_STATE = (  # what follows "not" in a complaint
    r"(?:\w+ed|\w+ing (?!but|n?or)\w+|anymore|exactly|fair"
    r"|(?:work|show|load|gett|receiv|arriv|go|be|see|com|appear|lett|respond|open|connect|hav)ing"
    r"|able|sure|happy|mine|me|yet|even|only|just|one|all|that|too|so|very|much|now|here|there|in|on|at|by"
    r"|good|valid|real|genuine|correct|right|available|acceptable|paid|sent|found|done|what|\d+)\b"
)

# Each of these is followed by the topic, and is a denial even where the text says nothing else.
_CERTAIN = (
    rf"{_NOT} (?:about(?! to\b)|regarding|concerning|related to|relate to|concern|in regards? to)",
    rf"{_NOT} (?:an? |my |the )?{_MATTER} (?:{_ABOUT}|of|with|for|on|related to)",
    rf"(?:\bnothing|{_NOT}(?: (?:have|got))?(?: anything)?)(?: (?:at all|whatsoever))? to do with",
    r"\b(?:unrelated|no relation|irrelevant) to|\bnothing(?:'s| is)? wrong with",
    rf"(?:\bi'?m|\bi am|\bi was|\bwe'?re|\bwe are|{_CLAUSE_START}) ?{_NOT} (?:asking|writing|calling|talking"
    rf"|here|contacting|reaching out|complaining|[ie]nquiring|referring|messaging|emailing|getting in touch"
    rf"|interested|looking|after|concerned|worried|seeking|requesting)(?: (?:you|{_ABOUT}|for|to|in))*",
    rf"{_NOT} (?:need|want|require) (?:any )?(?:help|assistance|support|info|information|advice|anything"
    rf"|to (?:talk|know|ask|hear|discuss))(?: (?:{_ABOUT}|with|on|for))?",
    rf"{_NOT} (?:care|worry|bother|ask) (?:about|with)|\bi (?:do|did) ?{_NOT} mean(?! to\b)",
    rf"(?:\bno|{_NOT} (?:have|having)(?: an?| any)?) (?:{_MATTER}|interest|help needed)"
    rf" (?:{_ABOUT}|with|in|on)",
    rf"\b(?:my|the|this) {_MATTER}(?: here)? is ?{_NOT} (?!{_STATE})",
    rf"\bdo ?{_NOT} (?:send|route|transfer|forward|pass|direct|treat|confuse|mistake|file) (?:me|this|it)"
    r" (?:to|as|with|for|under)",
    rf"{_NOT} an? (?=(?:[\w-]+ ){{1,4}}{_MATTER}\b)",
    rf"\bthis is ?{_NOT} an? (?!{_STATE})(?=(?:(?!i\b|we\b|that\b)[\w-]++ ?){{1,3}}(?:[,.;:!]|$))",
    r"\bno (?:es|era) (?:sobre|acerca de)|\bno se trata del?|\bnada que ver con|\bno pregunto por",
    r"\bne s'agit pas d[e'u]|\bpas (?:à propos|au sujet) d[e'u]|\brien à voir avec|\bne concerne pas",
    r"\bgeht (?:es |mir |hier )*nicht um|\bgaat niet (?:over|om)",
    r"\bnão (?:é sobre|se trata d\w+)|\bnada a ver com|\bnon (?:si tratta d\w+|riguarda)",
)
# These are denials only beside something else that is asked for.
_BESIDE_A_REQUEST = (
    rf"{_CLAUSE_START}(?:forget(?! (?:my )?(?:pass|pin))|never ?mind|ignore|disregard|scratch that|olvida)"
    r"(?: about)?",
    rf"{_CLAUSE_START}(?:rather than|instead of|apart from|aside from|other than|regardless of)",
    rf"{_CLAUSE_START}not (?!{_STATE})",
    rf"\b(?:it|that|this)(?:'?s| is) ?{_NOT} (?=(?:an?|for) (?!{_STATE})|(?:my|the) [^,.]{{1,40}}, it\b)",
    r"\b(?:leav|sett?|putt?)(?:e|ing)? aside|\bno need (?:for|to)",
    r"\balready (?:sorted|solved|fixed|resolved|handled|dealt with|took care of|taken care of)",
    rf"\b(?:i|we) do ?{_NOT} (?:need|want)(?! to (?:be|lose|pay twice)\b)|\b(?:i'?m|i am) not trying to",
)
# These follow their topic.
_AFTER_THE_TOPIC = (
    rf"\b(?:is|are|was) ?{_NOT} (?:(?:the|my|an?) (?:{_MATTER}|reason)|relevant|needed|why"
    r"|what (?:i|we|this)\b[\w' ]{0,30})",
    r"\b(?:is|are|was|works?|worked) (?:(?:all|working|already|just|totally) )*"
    r"(?:fine|ok|okay|sorted|resolved|solved|settled|irrelevant|unrelated|beside the point)",
    r"\b(?:has|have) nothing to do with (?:it|this)|\baside|\bcan wait",
)


def _any_of(patterns: Sequence[str], end: str) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(patterns)}){end}")


_HINT = re.compile(
    r"n't|\b(?:no|not|\w+nt(?<=[sod]nt)|nothing|never|nevermind|forget|ignore|disregard|scratch|rather|instead"
    r"|apart|aside|other than|regardless|already|fine|ok|okay|sorted|resolved|solved|settled|irrelevant"
    r"|unrelated|beside|can wait|nada|olvida|pas|rien|nicht|niet|não|non)\b"
)
_CERTAIN_CUE = _any_of(_CERTAIN, r"(?:\b|(?<=[ ']))")
_DOUBTFUL_CUE = _any_of(_BESIDE_A_REQUEST, r"(?:\b|(?<= ))")
_CLOSING_CUE = _any_of(_AFTER_THE_TOPIC, r"(?: (?:here|now|today|at all))?(?= ?(?:[,.;:!)\n\t-]|but\b|$))")
_CLAUSE_END = re.compile(r"[,.;:!?](?=\s|$)|[\n\t()\u2013\u2014]| -+ | (?=(?:but|sino|mais|sondern)\b)")
_NEW_SUBJECT = re.compile(r"(?<=\w) (?=(?:i|we|it's|its about|just|please)\b)")
_QUESTION = re.compile(r"\b(?:how|what|when|where|why|who|which|if|whether|that|do|can|did|am|should)\b")
_QUOTED = re.compile(r""" ?(?:"[^"]*"|'[^,]*'|\u201c[^\u201d]*\u201d)""")
_REST_OF_LIST = re.compile(r"(?:, (?:(?!i\b)[\w-]++ ?){1,2})*,? n?or (?:[\w-]++ ?){1,3}")
_LEAD_IN = re.compile(
    r"(?:\b(?:this|that|it|i|we|my|the|is|was|am|are|has|have|do|does|did|there|message|question|issue|problem"
    r"|request|please|really|definitely|actually|honestly|just|so|you|know|to|be|clear|note|for|once|and|no"
    r"|s|m|re|ve|es|esto|ce|il)\b[ ',]*)*\Z"
)
_REFERS_BACK = re.compile(r"\b(?:any ?more|any longer|them|(?<!is )it(?!'s| is))\b")
_WORD = re.compile(r"\w+")


class _Denial(NamedTuple):
    start: int
    topic: int  # where the words after the cue start
    end: int
    certain: bool


def without_denials(text: str) -> str:
    """The text with its denials overwritten by spaces, so that positions still hold."""
    lowered = text.replace("\u0130", "i").lower().replace("\u2019", "'")  # keeps every position
    if not _HINT.search(lowered):
        return text
    found = list(_denials(lowered))
    rest = _blanked(lowered, [(each.start, each.end) for each in found])
    words = len(_WORD.findall(rest))
    if words >= _FEWEST_OTHER_WORDS and not _REFERS_BACK.search(rest):
        return _blanked(text, [(each.start, each.end) for each in found])
    # The cue stays where nothing else would, since a blank text cannot be compared.
    certain = [each for each in found if each.certain]
    return _blanked(text, [(each.start if words else each.topic, each.end) for each in certain])


def passage_texts(text: str, passages: Sequence[Bounds]) -> list[str]:
    """What is embedded of each passage."""
    read = without_denials(text)
    if read == text:
        return [text[start:end] for start, end in passages]
    return [" ".join(read[start:end].split()) for start, end in passages]


def _denials(text: str) -> Iterator[_Denial]:
    for cues, certain in ((_CERTAIN_CUE, True), (_DOUBTFUL_CUE, False)):
        for cue in cues.finditer(text):
            end = _end_of_topic(text, cue.end())
            topic = text[cue.end() : end]
            if _WORD.search(topic) and (certain or not _REFERS_BACK.search(topic)):
                lead_in = _LEAD_IN.search(text[max(0, cue.start() - _TOPIC_CHARS) : cue.start()])
                assert lead_in
                yield _Denial(cue.start() - len(lead_in[0]), cue.end(), end, certain)
    for cue in _CLOSING_CUE.finditer(text):
        earliest = max(0, cue.start() - _TOPIC_CHARS)
        starts = [mark.end() for mark in _CLAUSE_END.finditer(text, earliest, cue.start())]
        if starts or not earliest:
            start = max(starts, default=0)
            yield _Denial(start, start, cue.end() + 1, False)


def _end_of_topic(text: str, start: int) -> int:
    """Just after the mark that ends the clause. A topic that runs on and on ends at its start."""
    following = text[start : start + _TOPIC_CHARS]
    quoted = _QUOTED.match(following)
    mark = _CLAUSE_END.search(following, quoted.end() if quoted else 0)
    length = mark.start() if mark else len(following)
    subject = _NEW_SUBJECT.search(following, 0, length)
    if subject and not quoted and not _QUESTION.search(following, 0, subject.start()):
        return start + subject.start()
    if length == _TOPIC_CHARS:
        return start
    listed = _REST_OF_LIST.match(following, length)
    return start + (listed.end() if listed else length) + 1


def _blanked(text: str, stretches: Sequence[Bounds]) -> str:
    pieces = []
    done = 0
    for start, end in sorted(stretches):
        start, end = max(start, done), min(max(end, done), len(text))
        pieces += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])
