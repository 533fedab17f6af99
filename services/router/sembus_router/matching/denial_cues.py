"""The wordings by which a writer denies a topic, as patterns over text in lower case."""

import re
from collections.abc import Sequence

_NOT = (  # but never an inability
    r"(?:(?<!can )\bnot|(?<!ca)n't|(?<=is|as|do|es|id)nt|\bnever|\bno longer|\bin no way)"
    r"(?: (?:really|actually|even|exactly|just now|currently|at all|in any way))?"
)
_CLAUSE_START = (
    r"(?:^|(?<=[,.;:!?(\n\t\u2013\u2014-])|(?<=\band )|(?<=\bbut )) ?"
    r"(?:(?:please|just|so|oh|no|now|ok|okay|actually|also|kindly|definitely|certainly|let's|lets|you can"
    r"|we can|you may|feel free to) )*"
)
_I = r"\b(?:i|we)(?:'?m|'re|'ve| am| are| was| were| do| did| have| had)?(?: really| definitely)? ?"
_THIS = r"\b(?:this|it|that|(?:this|my) \w+)(?:'?s| is| was| does| should| must)?(?: really| definitely)? ?"
_ABOUT = r"(?:about|regarding|concerning)"
_MATTER = (
    r"(?:question|issue|problem|matter|request|query|[ie]nquiry|complaint|concern|trouble|topic|subject|point"
    r"|thing|case|ticket|stuff)s?"
)
_SPEAK = (
    r"(?:ask(?:ing|ed)?|writing|calling|talk(?:ing)?|speaking|contacting|reaching out|complaining"
    r"|[ie]nquiring|referring|messaging|emailing|getting in touch|discuss(?:ing)?|mention(?:ing|ed)?"
    r"|say(?:ing)?|said|mean(?! to\b)|meant(?! to\b)|(?:c[oa]me )?here|interested|looking|after|concerned"
    r"|worried|wondering|curious|bothered|seeking|requesting|reporting)"
)
_SHORT_TOPIC = r"(?:(?!(?:i|we|that)\b)[\w-]++ ?){1,5}"
_CLAUSE_ENDS = r"(?: ?(?:[,.;:!)\n\t\u2013\u2014-]|but\b|$))"
# A negation shortly before one of these speaks of the message...
_OF_THE_MESSAGE = (
    rf"(?:{_ABOUT}|regards? to|concerns?|relate[sd]? to|(?:help|assistance|support) (?:with|on|for)"
    r"|(?:asking|looking|calling|writing|here) for|interest(?:ed)? in|mention|discuss|bring up"
    rf"|{_MATTER} (?:of|with|for|on))"
)
# ...unless one of these is between them, as in "I was not told about the fee".
_OF_A_LACK = (
    r"(?:know|knew|sure|hear|told|tell|aware|happy|understand|clear|f[io]u?nd|see|get|got|receiv|remember|done"
    r"|warn|notif|explain"
    r"|anything|work|had|repl|respon|answer|updat|e?mail|news|word|info|idea|clue|\w+ed\b|(?:and|but|for|in)\b)"
)
# What follows "not" in a complaint.
_STATE = (
    r"(?:\w+ed|\w+ing (?:in|on|to|up|at|my|the|it|me|any|for|with|properly|correctly|anymore|here)"
    r"|(?:work|show|load|gett|receiv|arriv|go|be|see|com|appear|lett|respond|open|connect|hav|updat|sync)ing"
    r"|able|sure|happy|mine|me|yet|even|only|just|one|all|that|too|so|very|much|now|here|there|in|on|at|by"
    r"|good|valid|real|genuine|correct|right|\w+[ai]ble|paid|sent|found|done|what i|anymore|exactly|fair|ok"
    r"|okay|true|clear|enough|active|work|gone|been|\d+)\b"
)

# Each of these is followed by the topic, and is a denial even where the text says nothing else.
_CERTAIN = (
    rf"{_NOT} about(?! to\b)|(?:{_NOT}|\bnothing) (?:regarding|concerning|related to|relate to"
    r"|concern|in regards? to|in relation to|pertain(?:ing)? to)",
    rf"{_NOT} (?:an? |my |the )?{_MATTER} (?:{_ABOUT}|of|with|for|on|related to)",
    rf"(?:\bnothing|\blittle|{_NOT}(?: (?:have|got))?(?: anything)?)(?: (?:at all|whatsoever))? to do with",
    r"\b(?:unrelated|no relation|irrelevant) to|\bnothing(?:'s| is)? wrong with|\bno bearing on",
    rf"{_NOT} (?:need|want|require|needing) (?:any )?(?:help|assistance|support|info|information|advice"
    rf"|anything|to (?:talk|know|ask|hear|discuss))(?: (?:{_ABOUT}|with|on|for))?",
    rf"{_NOT} (?:care|worry|bother)(?: less)? (?:about|with|for)",
    rf"(?:\bno|{_NOT} (?:have|having|got)(?: an?| any)?) (?:{_MATTER}|interest|help needed)"
    rf" (?:{_ABOUT}|with|in|on)",
    rf"\b(?:my|the|this) {_MATTER}(?: here)? is ?{_NOT} (?!{_STATE})",
    rf"\bdo ?{_NOT} (?:send|route|transfer|forward|pass|direct|put|connect|treat|confuse|mistake|file|read)"
    r" (?:me|this|it)(?: through)? (?:to|as|with|for|under)",
    rf"(?:{_NOT}(?: have)? an?|\bis no|\bhave no) (?=(?:(?!at |in |on |for |to )[\w-]++ ){{1,5}}{_MATTER}\b)",
    rf"\bthis is ?{_NOT} an? (?!{_STATE})(?={_SHORT_TOPIC}{_CLAUSE_ENDS})",
    r"\bno (?:es|era) (?:sobre|acerca de)|\bno se trata del?|\bnada que ver con|\bno pregunto por",
    r"\bne s'agit pas d[e'u]|\bpas (?:à propos|au sujet) d[e'u]|\brien à voir avec|\bne concerne pas",
    r"\bgeht (?:es |mir |hier )*nicht um|\bgaat niet (?:over|om)",
    r"\bnão (?:é sobre|se trata d\w+)|\bnada a ver com|\bnon (?:si tratta d\w+|riguarda)",
    rf"\b(?:i'?m|i am|we'?re|we are) {_NOT} {_SPEAK} (?:you )?{_ABOUT}",
)
# These are denials only beside something else that is asked for.
_DOUBTFUL = (
    rf"(?:{_NOT}|\bnothing|\bnone|\bnor|\bno one|\bnobody)(?: (?!{_OF_A_LACK})[\w']++){{0,5}}?"
    rf" {_OF_THE_MESSAGE}"
    r"(?! (?:to|it|this|that|\d+)\b)",
    rf"\b(?:need|want|require|have)s? (?:no|zero|nothing)(?: (?!{_OF_A_LACK})\w++){{0,2}}? {_OF_THE_MESSAGE}",
    r"\b(?:might|may|probably|could) (?:think|assume|expect|guess)(?: that)? (?:this|it|i)\b",
    rf"{_NOT} (?:think|assume|suppose)(?: that)? (?:(?:this|it)(?:'s| is) (?!{_STATE})|i (?:mean|want|need))",
    rf"{_NOT}(?: wish to| going to| be)? (?:discuss|needing)",
    r"\b(?:rather not|let's not|without) (?:get|getting|go|going) into",
    rf"\bno (?:use for|connection with)|{_THIS}(?:unconnected|separate|{_NOT} connected with)(?: to| from)?",
    rf"\bwhat i (?:need|want|mean) is ?{_NOT} (?!{_STATE})|{_CLAUSE_START}anything (?:but|except)",
    rf"(?:{_I}|{_CLAUSE_START}(?:do ?)?){_NOT} {_SPEAK}(?: (?:you|me|{_ABOUT}|for|to|in))*",
    rf"{_I}(?!no longer){_NOT} (?:need|want|require|trying to)(?! to (?:be|lose|pay twice)\b)",
    rf"{_THIS}{_NOT} (?:involve|(?:one )?for|go to|belong in|fall under|meant for|that i|like i)",
    rf"\b(?:it|that|this)(?:'?s| is) ?{_NOT} (?!{_STATE})(?:(?!my|the)(?={_SHORT_TOPIC}{_CLAUSE_ENDS})"
    r"|(?=[^,.]{1,50}(?:, it\b| i(?:'m| am)? (?:need|want|mean|asking|after))))",
    rf"{_CLAUSE_START}(?:forget(?! (?:my )?(?:pass|pin))|never ?mind|ignore|disregard|scratch that|olvida"
    r"|skip(?! (?:this|the|to|that|next|ahead)\b)"
    rf"|(?:stop|quit) {_SPEAK}|do ?{_NOT} (?:tell me|give me|help me|bring up|do)|enough (?:about|of|with)"
    rf"|nothing (?:about|on)|neither|forgetting|ignoring)(?: about)?",
    rf"{_CLAUSE_START}(?:rather than|instead of|apart from|aside from|other than"
    r"|regardless of|as opposed to)",
    rf"{_CLAUSE_START}not (?!{_STATE})",
    rf"{_CLAUSE_START}no (?={_SHORT_TOPIC}"
    rf"(?:(?<=please)|(?<=needed)|(?<=thanks)|(?<=required)){_CLAUSE_ENDS})",
    rf"{_CLAUSE_START}(?:leave|keep|skip|drop|set|put|park)"
    rf" (?=[^,.]{{1,50}} (?:out|alone|aside|to one side|for now|part|{_MATTER})\b)",
    r"\b(?:leav|sett?|putt?)(?:e|ing)? aside|\bno need (?:for|to)|\b(?:i'?m|i am) (?:done|all set) with",
    r"\balready (?:sorted|solved|fixed|resolved|handled|dealt with|took care of|taken care of|know about)",
    r"\b(?:might|may|know (?:it|this)) (?:sounds?|looks?|seems?) like",
)
# These follow their topic.
_CLOSING = (
    rf"\b(?:is|are|was|does|has|plays) ?(?:{_NOT}|no|none of)(?: (?:the|my|an?|our|of))?"
    rf" (?:{_MATTER}|reason|priority|relevant|needed|important|necessary|involved|interest|bearing|part in"
    r"|(?:why|what|something) (?:i|we|this|brings))\b(?! (?:with|for) my)[\w' ]{0,30}",
    r"\b(?:is|are|was|works?|worked) (?:(?:all|working|already|just|totally) )*"
    r"(?:fine|ok|okay|sorted|resolved|solved|settled|irrelevant|unrelated|beside the point|off.topic"
    r"|off the table|taken care of|not it)",
    rf"\b(?:has|have) nothing to do with (?:it|this)|\baside|\bcan wait|\bdoes ?{_NOT} (?:matter|apply)",
    r"\? (?:no|nope|not that)(?: thanks)?",
)


def _any_of(patterns: Sequence[str], end: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(patterns)}){end}")


# Every cue holds one of these, and most texts hold none.
HINT = re.compile(
    r"n't|\b(?:no|not|nope|(?:is|was|do|does|did)nt|nothing|never|nevermind|neither|forget\w*|ignor\w+"
    r"|disregard|scratch|rather|instead|apart|aside|other than|regardless|opposed|already|fine|ok|okay|sorted"
    r"|resolved|solved|settled|irrelevant|unrelated|beside|can wait|stop|quit|enough|leave|keep|skip|drop"
    r"|done with|set with|without|anything|unconnected|separate|table|taken care"
    r"|none|nor|nobody|zero|think|assume|expect|guess|side"
    r"|little|topic|(?:sound|look|seem)s? like|nada|olvida|pas|rien|nicht|niet|não|non)\b"
)
# A cue starts at a word or the space before it, at the "n't" of a word, or at a question mark.
CUE_START = re.compile(r"(?<!\w)(?= ?\w)|(?=n'?t|\?)")
CERTAIN_CUE = _any_of(_CERTAIN, r"(?:\b|(?<=[ ']))")
DOUBTFUL_CUE = _any_of(_DOUBTFUL, r"(?:\b|(?<= ))")
CLOSING_CUE = _any_of(_CLOSING, rf"(?: (?:here|now|right now|today|this time|at all))?(?={_CLAUSE_ENDS})")
