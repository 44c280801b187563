"""What a reader of some HTML sees."""

import re
from typing import Any

from lxml import etree

from bayesd.text.styles import Sheet, Visibility

UNSEEN_TAGS = {"script", "style", "template"}
INLINE_TAGS = {"a", "b", "i", "u", "s", "em", "strong", "span", "font", "small", "big", "sub", "sup", "mark", "wbr"}
HIDDEN_WORD = "hidden_html_text"  # it stands for all that was hidden, since hiding is evidence too
TAG = re.compile(r"<[^<>]*>")
DEEPEST = 2000  # the parser's time grows with the depth of each tag, so past this the rest only loses its tags
CHUNK = 16_384

Step = tuple[str, str, Any]  # start, end or data; the tag or the text; and the attributes


def visible_text(html: str, drops_hidden: bool) -> str:
    """And then where its links lead. Older tokenisers kept what styles hide."""
    steps = _steps(html)
    sheet = Sheet(_css(steps)) if drops_hidden else None
    parts = []
    links = []
    unseen = 0
    has_hidden = False
    around = [Visibility()]
    for step, content, attributes in steps:
        if step == "start":
            unseen += content in UNSEEN_TAGS
            around.append(sheet.inside(around[-1], content, attributes) if sheet else around[-1])
            if not around[-1].is_gone:
                parts.append(("" if content in INLINE_TAGS else " ") + attributes.get("alt", ""))
                links += [attributes.get("href", "")] * (content == "a")
        elif step == "end":
            unseen -= content in UNSEEN_TAGS
            if not around.pop().is_gone:
                parts.append("" if content in INLINE_TAGS else " ")
        elif not unseen and around[-1].is_hidden:
            has_hidden |= any(map(str.isalnum, content))
        elif not unseen:
            parts.append(content)
    return " ".join(["".join(parts), *links, *[HIDDEN_WORD] * has_hidden])


class _Recorder:
    """A style sheet may come after what it hides, so the page is gone through twice."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        self.steps.append(("start", tag, attributes))

    def end(self, tag: str) -> None:
        self.depth -= 1
        self.steps.append(("end", tag, None))

    def data(self, text: str) -> None:
        self.steps.append(("data", text, None))

    def close(self) -> None:
        pass


def _steps(html: str) -> list[Step]:
    recorder = _Recorder()
    parser: Any = etree.HTMLParser(target=recorder, encoding="utf-8")  # type: ignore[arg-type]
    done = 0
    while done < len(html) and recorder.depth < DEEPEST:
        parser.feed(html[done : done + CHUNK].encode())
        done += CHUNK
    parser.close()
    return [*recorder.steps, ("data", TAG.sub(" ", html[done:]), None)]


def _css(steps: list[Step]) -> str:
    """Of the style sheets that are for every screen."""
    sheets = []
    is_in_sheet = False
    for step, content, attributes in steps:
        if step != "data":
            is_in_sheet = step == "start" and content == "style" and attributes.get("media", "all") in ("all", "screen")
        elif is_in_sheet:
            sheets.append(content)
    return "".join(sheets)
