"""What a reader of some HTML sees."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from lxml import etree
from tinycss2 import color3

UNSEEN_TAGS = {"script", "style", "template"}
INLINE_TAGS = {"a", "b", "i", "u", "s", "em", "strong", "span", "font", "small", "big", "sub", "sup", "mark", "wbr"}
HIDDEN_WORD = "hidden_html_text"  # it stands for all that was hidden, since hiding is evidence too
MAY_HIDE = re.compile(r"(?i)display|visibility|opacity|font|color|overflow|left|top|indent|\\")
SIMPLE_SELECTOR = re.compile(r"(?:^|[\s>])(?:[a-zA-Z0-9]*([.#][\w-]+))$")
LENGTH = re.compile(r"(-?(?:\d{1,9}\.?|\.\d)\d{0,9})([a-z%]*)")
SIZES, OFFSETS = ("height", "max-height", "width", "max-width"), ("left", "top", "text-indent", "margin-left")
COLORS = "color", "background", "background-color"
PROPERTIES = {"display", "visibility", "opacity", "font-size", "overflow", *SIZES, *OFFSETS, *COLORS}
OLD_ATTRIBUTES = {"color": "color", "bgcolor": "background-color"}
LONGEST_STYLE = 100_000
FAR_OFF = -999  # pixels

Style = dict[str, str]


class Visibility(NamedTuple):
    is_gone: bool = False  # with all that is inside it
    # An element inside may undo each of these.
    is_invisible: bool = False
    is_tiny: bool = False
    color: str = "the reader's"
    background: str = ""

    @property
    def is_hidden(self) -> bool:
        return self.is_gone or self.is_invisible or self.is_tiny or self.color in (self.background, "transparent")


def visible_text(html: str, drops_hidden: bool) -> str:
    """And then where its links lead. Older tokenisers kept what styles hide."""
    parser = etree.HTMLParser(target=_Recorder(), encoding="utf-8")  # type: ignore[arg-type]
    steps: Any = etree.fromstring(html.encode(), parser)
    rules = _rules(steps) if drops_hidden else {}
    parts = []
    links = []
    unseen = 0
    has_hidden = False
    around = [Visibility()]
    for step, content, attributes in steps:
        if step == "start":
            unseen += content in UNSEEN_TAGS
            around.append(_inside(around[-1], attributes, rules) if drops_hidden else around[-1])
            if not around[-1].is_hidden:
                parts.append(("" if content in INLINE_TAGS else " ") + attributes.get("alt", ""))
                links += [attributes.get("href", "")] * (content == "a")
        elif step == "end":
            unseen -= content in UNSEEN_TAGS
            if not around.pop().is_hidden:
                parts.append("" if content in INLINE_TAGS else " ")
        elif not unseen and around[-1].is_hidden:
            has_hidden |= any(map(str.isalnum, content))
        elif not unseen:
            parts.append(content)
    return " ".join(["".join(parts), *links, *[HIDDEN_WORD] * has_hidden])


class _Recorder:
    """A style sheet may come after what it hides, so the page is gone through twice."""

    def __init__(self) -> None:
        self._steps: list[tuple[str, str, Any]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._steps.append(("start", tag, attributes))

    def end(self, tag: str) -> None:
        self._steps.append(("end", tag, None))

    def data(self, text: str) -> None:
        self._steps.append(("data", text, None))

    def close(self) -> list[tuple[str, str, Any]]:
        return self._steps


def _rules(steps: list[tuple[str, str, Any]]) -> dict[str, Style]:
    """The style sheets' declarations, by `.class` and `#id`. Those for only some screens are passed over."""
    sheets = []
    is_in_sheet = False
    for step, content, _ in steps:
        if step != "data":
            is_in_sheet = step == "start" and content == "style"
        elif is_in_sheet:
            sheets.append(content)
    rules: dict[str, Style] = defaultdict(dict)
    for rule in tinycss2.parse_stylesheet("".join(sheets)[:LONGEST_STYLE], skip_comments=True, skip_whitespace=True):
        if rule.type == "qualified-rule":
            style = _style(_written(rule.content))
            for selector in _written(rule.prelude).split(","):
                if simple := SIMPLE_SELECTOR.search(selector.strip()[-200:]):
                    rules[simple[1]] |= style
    return rules


def _written(tokens: Any) -> str:
    try:
        return str(tinycss2.serialize(tokens))
    except RecursionError:
        return ""


@lru_cache(1024)
def _style(declarations: str) -> Style:
    if not MAY_HIDE.search(declarations):
        return {}
    parsed = tinycss2.parse_declaration_list(declarations[:LONGEST_STYLE], skip_comments=True, skip_whitespace=True)
    style = {each.lower_name: _written(each.value).strip().lower() for each in parsed if each.type == "declaration"}
    return {name: value for name, value in style.items() if name in PROPERTIES}


def _inside(outer: Visibility, attributes: dict[str, str], rules: dict[str, Style]) -> Visibility:
    if not attributes or outer.is_gone:
        return outer
    style = {name: attributes[old].lower() for old, name in OLD_ATTRIBUTES.items() if attributes.get(old)}
    for selector in [*(f".{name}" for name in attributes.get("class", "").split()), f"#{attributes.get('id')}"]:
        style |= rules.get(selector, {})
    style |= _style(attributes.get("style") or "")

    is_cut_off = style.get("overflow") == "hidden" and any(_is_at_most(style, name, 1) for name in SIZES)
    is_far_off = any(_is_at_most(style, name, FAR_OFF) for name in OFFSETS)
    is_faded = _is_at_most(style, "opacity", 0.05)
    is_gone = "hidden" in attributes or style.get("display") == "none" or is_cut_off or is_far_off or is_faded
    background = style.get("background-color") or style.get("background")
    return Visibility(
        is_gone,
        style["visibility"] in ("hidden", "collapse") if "visibility" in style else outer.is_invisible,
        _is_at_most(style, "font-size", 1) if "font-size" in style else outer.is_tiny,
        _color(style["color"]) if "color" in style else outer.color,
        _color(background) if background and background not in ("none", "transparent") else outer.background,
    )


def _is_at_most(style: Style, name: str, most: float) -> bool:
    """In pixels. In a unit that depends on the page, only zero is sure to be small."""
    if not (length := LENGTH.fullmatch(style.get(name, ""))):
        return False
    return float(length[1]) <= (most if length[2] in ("", "px", "pt") else min(most, 0))


@lru_cache(1024)
def _color(written: str) -> str:
    """In one spelling, so that two can be compared."""
    color = color3.parse_color(written[:100])
    if not isinstance(color, tuple):
        return written
    return "transparent" if not color[3] else str(color[:3])
