"""What part each Unicode character plays in a word."""

import unicodedata

import numpy as np

from bayesd.numeric.arrays import Bytes, UInt32s

# A table is read by the tokeniser that began it. The first, of format 1, cleans nothing and skips emoji.
# The second, of formats 2 and 3, keeps hidden HTML and leaves encoded words as they are.
FIRST_TOKENISER, SECOND_TOKENISER, TOKENISER = 1, 2, 3

# A character's traits are a sum of these.
IN_WORD = 1
UNSPACED = 2  # it is a word by itself, as in Chinese
MARK = 4  # it belongs to the character before it
SPACE = 8
EMOJI = 16
GAP = 32  # it stands where a forgotten term was, and no phrase or fragment reaches across it
UNCLASSIFIED = 128

GAP_CHARACTER = "\uffff"  # which Unicode sets aside for a program's own use
JOINERS = "\u200c\u200d"  # inside Persian and Indic words
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
EMOJI_MARKS = ("EMOJI MODIFIER", "TAG ", "CANCEL TAG")


def traits_of(codes: UInt32s, tokeniser: int, is_ascii: bool = False) -> Bytes:
    """A table of traits by code point, filled in for these. Filling in all of Unicode would take a second."""
    traits = _TRAITS[tokeniser > FIRST_TOKENISER]
    if not is_ascii:
        is_new = traits.take(codes) == UNCLASSIFIED
        for code in set(codes[is_new].tolist()):
            traits[code] = _classify(chr(code), tokeniser)
    return traits


def _classify(character: str, tokeniser: int) -> int:
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    reads_emoji = tokeniser > FIRST_TOKENISER
    if character.isspace():
        return SPACE
    if character == GAP_CHARACTER:
        return GAP
    if character in JOINERS or (reads_emoji and name.startswith(EMOJI_MARKS)):
        return IN_WORD | MARK
    if reads_emoji and _is_emoji(ord(character), category):
        return IN_WORD | UNSPACED | EMOJI
    if (category[0] not in "LMN" and character != "_") or name.startswith("VARIATION SELECTOR"):
        return 0
    traits = IN_WORD
    if category[0] == "M":
        traits |= MARK
    if category[0] != "N" and name.startswith(UNSPACED_SCRIPTS):
        traits |= UNSPACED
    return traits


def _is_emoji(code: int, category: str) -> bool:
    # Emoji that are newer than this Python's Unicode have no category.
    return 0x1F000 <= code < 0x1FB00 or (category == "So" and 0x2190 <= code < 0x2C00)


def _ascii_traits(tokeniser: int) -> Bytes:
    traits = np.full(0x110000, UNCLASSIFIED, np.uint8)
    traits[:128] = [_classify(chr(code), tokeniser) for code in range(128)]
    return traits


_TRAITS = _ascii_traits(FIRST_TOKENISER), _ascii_traits(TOKENISER)
