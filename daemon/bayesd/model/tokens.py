"""Splits a whole batch of texts into words, word n-grams and character n-grams."""

import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesd.kernels import keys as kernels
from bayesd.kernels.keys import CHARACTERS_READ, CODE_BITS, EMOJI, IN_WORD, MARK, SPACE, UNSPACED
from bayesd.model.arrays import Flags, Floats, Ids, Ints
from bayesd.model.cleaning import clean, fold

# A table is read by the tokeniser that began it. The first, of format 1, cleans nothing and skips emoji.
TOKENISER = 2
UNCLASSIFIED = 128
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
JOINERS = "\u200c\u200d"  # inside Persian and Indic words


class Tokens(NamedTuple):
    keys: Ints  # each text has a segment for each table
    starts: Ints
    joined: str
    codes: NDArray[np.uint32]
    ends: Ints  # of each text in `joined`
    traits: NDArray[np.uint8]
    words: Ints  # [word, key | start | end] in `joined`
    word_ends: Ints  # of each text in `words`

    def spell(self, occurrences: Ints | Ids) -> list[str]:
        """Of words and phrases."""
        segments = self.starts.searchsorted(occurrences, "right") - 1
        texts, extra_words = np.divmod(segments, (len(self.starts) - 1) // len(self.ends))
        first = np.append(0, self.word_ends)[texts] + occurrences - self.starts[segments]
        spans = zip(self.words[first, 1].tolist(), self.words[first + extra_words, 2].tolist())
        return [self.joined[start:end].lower() for start, end in spans]

    def credit_words(self, values: Floats) -> None:
        kernels.credit_words(self.codes, self.ends, self.traits, self.words, self.word_ends, self.starts, values)


def tokenise(texts: list[str], salts: Ints, longest_phrase: int, tokeniser: int) -> Tokens:
    """There is a salt for each length of phrase, and one more if characters are wanted."""
    joined = "".join(texts)
    if not joined.isascii() or "<" in joined or "://" in joined:
        joined = "".join(texts := list(map(clean if tokeniser > 1 else fold, texts)))
    codes, ends = _code_points(joined), _ends(texts)
    traits = _TRAITS[tokeniser] if joined.isascii() else _classified(codes, tokeniser)
    words, word_ends = np.empty((len(codes), 3), np.int64), np.empty(len(texts), np.int64)
    words = words[: kernels.find_words(codes, ends, traits, words, word_ends)]
    letters = min(len(codes), CHARACTERS_READ * len(texts)) * (len(salts) > longest_phrase)
    keys = np.empty(len(words) * longest_phrase + 3 * letters, np.int64)
    starts = np.zeros(len(texts) * len(salts) + 1, np.int64)
    found = codes, ends, traits, words, word_ends
    count = kernels.text_keys(*found, salts, longest_phrase, np.empty(CHARACTERS_READ, np.int64), keys, starts)
    return Tokens(keys[:count], starts, joined, *found)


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
