"""English words that say nothing of a text's subject."""

FUNCTION_WORDS = (
    "a an the this that these those some any such each there here "
    "i me my we our you your he him his she her it they them their s t "
    "what which who whom whose when where why how "
    "am is are was were be been do does did have has had "
    "can could may might must shall should will would "
    "of in on at to for from by with as into about "
    "and or but if then than so not no also"
)
_FILLERS = frozenset(f"{FUNCTION_WORDS} m d ll re ve don please hi hello thanks just very".split())


def is_filler(phrase: str) -> bool:
    """Whether it has no word that would tell a reader what the text is about."""
    spaced = "".join(letter if letter.isalnum() else " " for letter in phrase.lower())
    return _FILLERS.issuperset(spaced.split())
