"""A term that is to be forgotten, and how it is found in names and texts. It is held as hashes, never spelled out."""

import re
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Flags, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.text.characters import FIRST_TOKENISER, GAP_CHARACTER, IN_WORD, TOKENISER, UNSPACED, traits_of
from bayesd.text.cleaning import as_host_word, plain_spelling
from bayesd.text.keys import bounds_of, code_points, name_key, name_keys
from bayesd.text.words import Characters, SplitTexts, split_texts

UNDERSCORE = ord("_")
SCHEME = re.compile(r"^[a-z][a-z0-9+.-]*://")


class Spelling(NamedTuple):
    """A string, by its length and its key."""

    length: int
    key: int

    @classmethod
    def of(cls, text: str) -> "Spelling":
        return cls(len(text), int(name_keys([text])[0]))


class Term(Struct, array_like=True):
    names: list[int]  # the keys of the categories and counted terms that are just this term
    phrases: list[list[int]]  # the keys of its words in order, for each way that a text may have been split
    spelling: Spelling | None = None  # to find it inside a longer name, as in `Name <address>`
    host_spelling: Spelling | None = None  # to find it inside the word that is made from a link's host

    @classmethod
    def of(cls, term: str) -> Self:
        phrases = []
        for tokeniser in (TOKENISER, FIRST_TOKENISER):
            # With no "://", cleaning doesn't add a link's host as one more word.
            words = split_texts([term.replace("://", ":/ /")], tokeniser).words.keys.tolist()
            if words and words not in phrases:
                phrases.append(words)
        plain = plain_spelling(term).lower().strip()
        host = SCHEME.sub("", plain).removeprefix("www.").rstrip("/")
        return cls(name_keys([term]).tolist(), phrases, Spelling.of(plain), Spelling.of(as_host_word(host)))

    def is_in_names(self, names: list[str]) -> Flags:
        """Which of these categories or counted terms are it, or have it as whole words in any case or form."""
        plain = [plain_spelling(name).lower() for name in names]
        return np.isin(name_keys(names), self.names) | _contain(plain, self.spelling)

    def is_in_words(self, words: list[str]) -> Flags:
        """Which of these words of a text have it between underscores, as `zorblax_example_org` has `zorblax`."""
        return _contain(words, self.host_spelling)

    def removed_from(self, texts: list[str], tokeniser: int) -> list[str]:
        """The texts with a gap wherever it stood, so that its neighbours don't become a phrase."""
        split = split_texts(texts, tokeniser)
        bounds = split.characters.bounds
        changed: dict[int, list[str]] = {}
        for start, end in self._spans(split):
            text = int(bounds.searchsorted(start, "right")) - 1
            first, last = bounds[text : text + 2].tolist()
            if end > last:  # its words are in two texts
                continue
            if text not in changed:
                changed[text] = list(split.joined[first:last])
            changed[text][start - first : end - first] = GAP_CHARACTER * (end - start)
        without = list(texts)
        for text, letters in changed.items():
            # It has been cleaned, and mustn't be read for links or markup a second time.
            without[text] = "".join(letters).replace("://", ":/ /").replace("<", "< ").replace("=?", "= ?")
        return without

    def _spans(self, split: SplitTexts) -> list[tuple[int, int]]:
        """Where it starts and ends in the joined texts."""
        words = split.words
        spans: list[tuple[int, int]] = []
        for phrase in self.phrases:
            firsts = _occurrences(phrase, words.keys)
            spans += zip(words.starts[firsts].tolist(), words.ends[firsts + len(phrase) - 1].tolist())
        if "_" in split.joined:
            has_term = self.is_in_words(split.spell(np.arange(len(words.keys))))
            spans += zip(words.starts[has_term].tolist(), words.ends[has_term].tolist())
        return spans


def _occurrences(phrase: list[int], words: Ints) -> Ints:
    """The places in `words` at which the phrase begins."""
    firsts = np.arange(len(words) - len(phrase) + 1)
    for offset, word in enumerate(phrase):
        firsts = firsts[words[firsts + offset] == word]
    return firsts


def _contain(texts: list[str], spelling: Spelling | None) -> Flags:
    if not spelling or not spelling.length:
        return np.zeros(len(texts), bool)
    codes = code_points("".join(texts))
    return _find_spelling(Characters(codes, bounds_of(texts), traits_of(codes, TOKENISER)), spelling)


@helper
def _is_inside_word(characters: Characters, at: int) -> bool:
    """Whether a cut before this character would split a word. An underscore parts words here."""
    before = characters.codes[at - 1]
    after = characters.codes[at]
    if UNDERSCORE in (before, after):
        return False
    are_letters = characters.traits[before] & characters.traits[after] & IN_WORD
    is_unspaced = (characters.traits[before] | characters.traits[after]) & UNSPACED
    return bool(are_letters) and not is_unspaced


@kernel
def _find_spelling(characters: Characters, spelling: Spelling) -> Flags:
    found = np.zeros(len(characters.bounds) - 1, np.bool_)
    for text in range(len(found)):
        first = characters.bounds[text]
        last = characters.bounds[text + 1]
        for start in range(first, last - spelling.length + 1):
            end = start + spelling.length
            if start > first and _is_inside_word(characters, start):
                continue
            if end < last and _is_inside_word(characters, end):
                continue
            found[text] |= name_key(characters.codes, start, end) == spelling.key
    return found
