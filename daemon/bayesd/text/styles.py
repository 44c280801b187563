"""Whether CSS hides an element. Where a page's styles are too involved to tell, its text is taken as seen."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from tinycss2 import color3

SIZES, OFFSETS = ("height", "max-height", "width", "max-width"), ("left", "top", "text-indent", "margin-left")
BACKGROUNDS = "background", "background-color", "background-image", "background-clip", "-webkit-background-clip"
PROPERTIES = {
    "display",
    "visibility",
    "opacity",
    "font",
    "font-size",
    "overflow",
    "color",
    *SIZES,
    *OFFSETS,
    *BACKGROUNDS,
}
OLD_ATTRIBUTES = {"color": "color", "bgcolor": "background-color", "background": "background-image"}
MAY_HIDE = re.compile(r"(?i)display|visibility|opacity|font|color|background|overflow|left|top|indent|\\")
SELECTOR = re.compile(r"(?:(?:html|body|div)[\s>]+)*([a-z0-9]*(?:[.#][\w-]+)?)", re.I)
LENGTH = re.compile(r"(-?(?:\d{1,9}\.?|\.\d)\d{0,9})([a-z%]*)")
LONGEST_STYLE = 100_000
FAR_OFF = -999  # pixels
UNKNOWN = ""  # as a colour

Style = dict[str, str]


class Visibility(NamedTuple):
    is_gone: bool = False  # with all that is inside it
    # An element inside may undo each of these.
    is_invisible: bool = False
    is_tiny: bool = False
    color: str = UNKNOWN
    background: str = UNKNOWN

    @property
    def is_hidden(self) -> bool:
        blends_in = self.color != UNKNOWN and self.color in (self.background, "transparent")
        return self.is_gone or self.is_invisible or self.is_tiny or blends_in


class Declarations(NamedTuple):
    usual: Style
    important: Style


class Sheet:
    """The rules for a tag, a class or an id. Those for only some screens are passed over."""

    def __init__(self, css: str) -> None:
        self._rules: dict[str, dict[tuple[bool, str], tuple[int, str]]] = {}  # by selector, and then by property
        self._has_unknown_colors = False
        for number, rule in enumerate(tinycss2.parse_stylesheet(css[:LONGEST_STYLE], True, True)):
            if rule.type != "qualified-rule":
                continue
            usual, important = _declarations(_written(rule.content))
            for selector in _written(rule.prelude).split(","):
                if not (simple := SELECTOR.fullmatch(selector.strip()[:200])):
                    self._has_unknown_colors |= any(
                        "color" in name or name in BACKGROUNDS for name in usual | important
                    )
                    continue
                own = self._rules.setdefault(simple[1], {})
                own |= {(False, name): (number, value) for name, value in usual.items()}
                own |= {(True, name): (number, value) for name, value in important.items()}

    def inside(self, outer: Visibility, tag: str, attributes: dict[str, str]) -> Visibility:
        if outer.is_gone or not (attributes or self._rules):
            return outer
        style = self._style_of(tag, attributes)
        is_cut_off = style.get("overflow") == "hidden" and any(_is_at_most(style.get(name), 1) for name in SIZES)
        is_far_off = any(_is_at_most(style.get(name), FAR_OFF) for name in OFFSETS)
        is_faded = _is_at_most(style.get("opacity"), 0.05)
        is_gone = style.get("display") == "none" or is_cut_off or is_far_off or is_faded
        is_invisible = style["visibility"] in ("hidden", "collapse") if "visibility" in style else outer.is_invisible

        color = _color(style["color"]) if "color" in style else outer.color
        background = _background(style, UNKNOWN if self._has_unknown_colors else outer.background)
        if tag == "a" and "color" not in style:
            color = UNKNOWN
        if any(name.endswith("clip") for name in style):  # the background shows through the letters
            color = UNKNOWN
        return Visibility(is_gone, is_invisible, _is_tiny(style, outer.is_tiny), color, background)

    def _style_of(self, tag: str, attributes: dict[str, str]) -> Style:
        """By the cascade: an important rule wins, then an inline one, then the more specific, then the later."""
        marks = [f".{name}" for name in attributes.get("class", "").split()[:50]]
        marks.append(f"#{attributes.get('id', '')}")
        ranked = []
        for selector in [tag, *marks, *(tag + mark for mark in marks)]:
            specificity = "#" in selector, "." in selector, selector.startswith(tag)
            for (is_important, name), (number, value) in self._rules.get(selector, {}).items():
                ranked.append(((is_important, False, specificity, number), name, value))
        for is_important, declared in zip((False, True), _declarations(attributes.get("style") or ""), strict=True):
            ranked += [((is_important, True, (False,) * 3, 0), name, value) for name, value in declared.items()]

        style = {name: attributes[old].lower() for old, name in OLD_ATTRIBUTES.items() if attributes.get(old)}
        if "hidden" in attributes:
            style["display"] = "none"
        if tag == "font" and "size" in attributes:
            style["font-size"] = "medium"
        return style | {name: value for _, name, value in sorted(ranked)}


def _written(tokens: Any) -> str:
    try:
        return str(tinycss2.serialize(tokens))
    except RecursionError:
        return ""


@lru_cache(1024)
def _declarations(css: str) -> Declarations:
    found = Declarations({}, {})
    if MAY_HIDE.search(css):
        for each in tinycss2.parse_declaration_list(css[:LONGEST_STYLE], skip_comments=True, skip_whitespace=True):
            if each.type == "declaration" and each.lower_name in PROPERTIES:
                found[each.important][each.lower_name] = _written(each.value).strip().lower()
    return found


def _is_at_most(written: str | None, most: float) -> bool:
    """In pixels. In a unit that depends on the page, only zero is sure to be small."""
    if not (length := LENGTH.fullmatch(written or "")):
        return False
    return float(length[1]) <= (most if length[2] in ("", "px", "pt") else min(most, 0))


def _is_tiny(style: Style, is_outer_tiny: bool) -> bool:
    size = style.get("font-size")
    if size is None and "font" in style:  # its size stands before any slash, and only zero needs no unit
        sizes = [word for word in style["font"].partition("/")[0].split() if word == "0" or not word.isdecimal()]
        size = next((word for word in sizes if LENGTH.fullmatch(word)), "medium")
    if size is None or size == "inherit":
        return is_outer_tiny
    is_relative = size.endswith(("%", "em")) and not size.endswith("rem")
    return _is_at_most(size, 1) or (is_outer_tiny and is_relative)


def _background(style: Style, outer: str) -> str:
    if style.get("background-image", "none") != "none":
        return UNKNOWN
    written = (style.get("background-color") or style.get("background") or "").removesuffix(" none")
    return outer if written in ("", "none", "transparent") else _color(written)


@lru_cache(1024)
def _color(written: str) -> str:
    """In one spelling, so that two can be compared. One that others show through is unknown."""
    written = written[:100]
    color = color3.parse_color(f"#{written}" if re.fullmatch(r"[0-9a-f]{6}", written) else written)
    if not isinstance(color, tuple):
        return UNKNOWN
    return {0: "transparent", 1: str(color[:3])}.get(color[3], UNKNOWN)
