"""Text as people write it, to the plain spelling that is learned."""

import re
import unicodedata
from itertools import pairwise

from lxml import etree

TAGS = "html|head|body|div|p|br|a|b|i|span|table|td|img|font|h[1-6]|li|strong"
HTML = re.compile(rf"<!doctype|<(?:{TAGS})(?:\s*/?|\s+[\w:-]+\s*=[^<>]*)>", re.I)  # a whole tag, so "a <b" is text
UNSEEN_TAGS = {"script", "style", "template"}
INLINE_TAGS = {"a", "b", "i", "u", "s", "em", "strong", "span", "font", "small", "big", "sub", "sup", "mark", "wbr"}
HOST = re.compile(r"://(?:[^/\s@]{1,100}@)?(?:www\.)?([\w.-]{1,253})")
INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
    # Joiners belong to Arabic and Indic words and to emoji, and tag characters to a flag.
    "|(?<![\u0600-\u0dff\u1000-\u109f\u1780-\u17ff\u2190-\u2bff\ufe0f\U0001f000-\U0001faff])[\u200c\u200d]+"
    "|(?<![\U0001f3f4\U000e0020-\U000e007e])[\U000e0000-\U000e007f]+"
)
MAY_HIDE = re.compile("[\u00ad\u034f\u061c\u180e\u200b-\u206f\ufe00-\ufeff\U000e0000-\U000e01ef]")  # a quicker look
ARABIC_MARKS = "\u0640\u0670" + "".join(map(chr, range(0x064B, 0x0660)))  # tatweel and vowels
VARIANTS = str.maketrans("ıیىکأإآٱۀە٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹", "iييكااااهه01234567890123456789", ARABIC_MARKS)
HAS_VARIANT = re.compile("[ı\u0307\u0600-\u06ff]")


# Combining marks are among these. Normalising puts a run of them in order, in a time that grows with its square.
LONG_RUN_OF_MARKS = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64}")
LONGEST_NORMALISED_WHOLE = 1000


def is_plain(text: str) -> bool:
    """Whether cleaning would leave it as it is."""
    return text.isascii() and "<" not in text and "://" not in text


def clean(text: str) -> str:
    if "<" in text and HTML.search(text):
        text = _visible_text(text)
    text = plain_spelling(text)
    if "://" in text:  # each host is one more word
        text = " ".join([text, *map(as_host_word, HOST.findall(text))])
    return text


def as_host_word(host: str) -> str:
    return re.sub(r"[.-]", "_", host.rstrip("."))


def plain_spelling(text: str) -> str:
    """Without invisible characters, and with one form of each letter. ASCII is left for the tokeniser to lower."""
    if text.isascii():
        return text
    if MAY_HIDE.search(text):
        text = INVISIBLE.sub("", text)
    text = fold(text)
    if HAS_VARIANT.search(text):
        text = text.replace("i\u0307", "i").translate(VARIANTS)
    return text


def fold(text: str) -> str:
    """NFKC-normalised and case-folded. Models of format 1 learned just this."""
    if text.isascii():
        return text
    if len(text) <= LONGEST_NORMALISED_WHOLE or unicodedata.is_normalized("NFKC", text):
        return unicodedata.normalize("NFKC", text).casefold()
    # No language has such runs, so cutting them spoils no word. Unicode's stream-safe format does the same.
    cuts = [0, *(run.end() for run in LONG_RUN_OF_MARKS.finditer(text)), len(text)]
    pieces = (unicodedata.normalize("NFKC", text[start:end]) for start, end in pairwise(cuts))
    return "".join(pieces).casefold()


def _visible_text(html: str) -> str:
    parser = etree.HTMLParser(target=_Visible(), encoding="utf-8")  # type: ignore[arg-type]
    return str(etree.fromstring(html.encode(), parser))


class _Visible:
    """Gathers what a reader of some HTML sees, and then where its links lead."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._links: list[str] = []
        self._hidden = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._hidden += tag in UNSEEN_TAGS
        self._parts.append(("" if tag in INLINE_TAGS else " ") + attributes.get("alt", ""))
        if tag == "a":
            self._links.append(attributes.get("href", ""))

    def end(self, tag: str) -> None:
        self._hidden -= tag in UNSEEN_TAGS
        self._parts.append("" if tag in INLINE_TAGS else " ")

    def data(self, text: str) -> None:
        if not self._hidden:
            self._parts.append(text)

    def close(self) -> str:
        return " ".join(["".join(self._parts), *self._links])
