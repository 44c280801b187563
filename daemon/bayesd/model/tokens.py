"""Splits a whole batch of texts into words, word n-grams and character n-grams."""

import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesd.kernels import keys as kernels
from bayesd.kernels.keys import CHARACTERS_READ, CODE_BITS, EMOJI, IN_WORD, MARK, SPACE, UNSPACED
from bayesd.model.arrays import Flags, Ids, Ints
from bayesd.model.cleaning import clean, fold

# A table is read by the tokeniser that began it. The first, of format 1, cleans nothing and skips emoji.
TOKENISER = 2
UNCLASSIFIED = 128
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
JOINERS = "\u200c\u200d"  # inside Persian and Indic words


class Tokens(NamedTuple):
    keys: Ints  # each text has a segment for each table
    starts: Ints
    first_words: Ids  # the word that each key begins with or lies in, or -1
    words: Ints  # [word, key | start | end] in `joined`
    joined: str

    def spell(self, occurrences: Ints, lengths: Ints | int = 1) -> list[str]:
        first = self.first_words.take(occurrences)
        spans = zip(self.words[first, 1].tolist(), self.words[first + lengths - 1, 2].tolist())
        return [self.joined[start:end].lower() for start, end in spans]


def tokenise(texts: list[str], salts: Ints, longest_phrase: int, tokeniser: int) -> Tokens:
    """There is a salt for each length of phrase, and one more if characters are wanted."""
    joined = "".join(texts)
    if not joined.isascii() or "<" in joined or "://" in joined:
        joined = "".join(texts := list(map(clean if tokeniser > 1 else fold, texts)))
    codes, ends = _code_points(joined), _ends(texts)
    traits = _TRAITS[tokeniser] if joined.isascii() else _classified(codes, tokeniser)
    words, word_ends = np.empty((len(codes), 3), np.int64), np.empty(len(texts), np.int64)
    words = words[: kernels.find_words(codes, ends, traits, words, word_ends)]
    room = len(words) * longest_phrase + 3 * min(len(codes), CHARACTERS_READ * len(texts)) + 2
    keys, first_words, starts = (
        np.empty(room, np.int64),
        np.empty(room, np.int32),
        np.zeros(len(texts) * len(salts) + 1, np.int64),
    )
    count = kernels.text_keys(codes, ends, traits, words, word_ends, salts, longest_phrase, keys, first_words, starts)
    return Tokens(keys[:count], starts, first_words[:count], words, joined)


def hash_names(names: list[str]) -> Ints:
    """Zero for an empty one."""
    keys = np.empty(len(names), np.int64)
    kernels.hash_names(_code_points("".join(names)), _ends(names), keys)
    return keys


def word_sized(characters: Ints) -> Flags:
    """Of unsalted keys, those long enough to show that a text is familiar: three letters, or two Hangul or CJK ones."""
    wide_letter = (characters & (1 << CODE_BITS) - 1) > 0x3000
    return (characters >> 2 * CODE_BITS > 0) | ((characters >> CODE_BITS > 0) & wide_letter)


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def _ends(texts: list[str]) -> Ints:
    return np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()


def _classified(codes: NDArray[np.uint32], tokeniser: int) -> NDArray[np.uint8]:
    traits = _TRAITS[tokeniser]
    if (found := traits.take(codes)).max() == UNCLASSIFIED:
        for code in np.unique(codes[found == UNCLASSIFIED]).tolist():
            traits[code] = _classify(chr(code), tokeniser)
    return traits


def _classify(character: str, tokeniser: int) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isspace():
        return SPACE
    if character in JOINERS or (tokeniser > 1 and name.startswith(("EMOJI MODIFIER", "TAG ", "CANCEL TAG"))):
        return IN_WORD | MARK
    # Emoji that are newer than this Python's Unicode have no category.
    if tokeniser > 1 and (
        0x1F000 <= ord(character) < 0x1FB00 or (category == "So" and 0x2190 <= ord(character) < 0x2C00)
    ):
        return IN_WORD | UNSPACED | EMOJI
    if (category[0] not in "LMN" and character != "_") or name.startswith("VARIATION SELECTOR"):
        return 0
    return IN_WORD | MARK * (category[0] == "M") | UNSPACED * (category[0] != "N" and name.startswith(UNSPACED_SCRIPTS))


def _ascii_traits(tokeniser: int) -> NDArray[np.uint8]:
    """The rest are filled in as they are met: classifying all of Unicode would take a second at start-up."""
    traits = np.full(0x110000, UNCLASSIFIED, np.uint8)
    traits[:128] = [_classify(chr(code), tokeniser) for code in range(128)]
    return traits


_TRAITS = {tokeniser: _ascii_traits(tokeniser) for tokeniser in (1, TOKENISER)}
