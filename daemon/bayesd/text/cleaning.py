"""Text as people write it, to the plain spelling that is learned."""

import re
import unicodedata
from email.errors import MessageError
from email.header import decode_header
from itertools import pairwise

import webencodings

from bayesd.text.characters import FIRST_TOKENISER, TOKENISER
from bayesd.text.markup import visible_text

TAGS = "html|head|body|div|p|br|a|b|i|span|table|td|img|font|h[1-6]|li|strong"
HTML = re.compile(rf"<!doctype|<(?:{TAGS})(?:\s*/?|\s+[\w:-]+\s*=[^<>]*)>", re.I)  # a whole tag, so "a <b" is text
STYLED = re.compile(r"<[a-z][\w-]{0,30}\s[^<>]{0,300}?\b(?:style\s*=|hidden\b)|<style>", re.I)
ENCODED_WORD = r"=\?[\w*:.-]{1,40}\?[bqBQ]\?[!->@-~]*\?="
ENCODED_WORDS = re.compile(rf"{ENCODED_WORD}(?:\s*{ENCODED_WORD}){{0,100}}")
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
    return text.isascii() and "<" not in text and "://" not in text and "=?" not in text


def may_have_tricks(text: str) -> bool:
    """Whether the second tokeniser could read it otherwise than today's."""
    return "<" in text or "=?" in text


def clean(text: str, tokeniser: int = TOKENISER) -> str:
    if tokeniser == FIRST_TOKENISER:
        return fold(text)
    sees_through_tricks = tokeniser == TOKENISER
    if sees_through_tricks and "=?" in text:
        text = ENCODED_WORDS.sub(_decoded, text)
    if "<" in text and (HTML.search(text) or (sees_through_tricks and STYLED.search(text))):
        text = visible_text(text, drops_hidden=sees_through_tricks)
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


def _decoded(words: re.Match[str]) -> str:
    """A mail header's encoded words (RFC 2047). Those that can't be decoded stay as they are."""
    try:
        pieces = decode_header(words[0])
        text = "".join(_piece_as_text(piece, charset or "ascii") for piece, charset in pieces)
    except (MessageError, ValueError, LookupError):
        return words[0]
    return text


def _piece_as_text(piece: bytes | str, charset: str) -> str:
    if isinstance(piece, str):
        return piece
    charset = charset.partition("*")[0]
    if encoding := webencodings.lookup(charset):  # as mail programs read the name
        return str(encoding.codec_info.decode(piece, "replace")[0])
    return piece.decode(charset, "replace").encode(errors="replace").decode()  # some codecs can give half a pair
