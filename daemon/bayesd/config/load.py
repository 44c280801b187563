"""Reads a YAML file into a `Config`, and words its mistakes for the user."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bayesd.config.schema import Config
from bayesd.errors import UserError

VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::([^}]*))?\}")
MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # aliases can multiply a small file
MAP_EXAMPLES = {
    "features": "features: {text: {kind: text}}",
    "decision.threshold": "threshold: {fraud: 0.3}",
    "decision.costs": "costs: {fraud: {ok: 20}}",
}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to read: YAML alone would turn a class `no` into false."""

    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        entries = node.value if isinstance(node, yaml.MappingNode) else []
        for key, _ in entries:
            if str(key.value) in seen:
                raise UserError(f"line {key.start_mark.line + 1}: {key.value} is given twice. Keep one, or merge them.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UserError(f"a config may have at most {MAX_BYTES} bytes")
        return parse_config(text)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UserError as error:
        raise UserError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None


def parse_config(text: str | bytes) -> Config:
    try:
        tree = _expand(yaml.load(text, _Loader), (), iter(range(MAX_VALUES)))
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "Indent with spaces, and put quotes around a value with ${...}, a colon or a # in it."
        raise UserError(f"{line}{error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise UserError("expected UTF-8 text without control characters") from None
    except (RecursionError, StopIteration):
        raise UserError("nested too deeply, or too large once its aliases are expanded") from None
    if not isinstance(tree, dict):
        raise UserError("expected YAML with the keys name and features; `bayesd init` writes a config")
    return validate_config(tree)


def validate_config(tree: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise UserError("\n".join(map(_describe, error.errors()))) from None


def _expand(node: Any, path: tuple[str, ...], budget: Iterator[int]) -> Any:
    """Variables are filled in after parsing, so that their text can't become YAML."""

    def value(match: re.Match[str]) -> str:
        escape, name, default = match.groups()
        found = match[0][1:] if escape else os.environ.get(name, default)
        if found is None:
            raise UserError(f"{'.'.join(path)}: {name} isn't set. Set it, or give a default: ${{{name}:value}}")
        return found

    next(budget)
    if isinstance(node, dict):
        return {key: _expand(child, (*path, str(key)), budget) for key, child in node.items()}
    if isinstance(node, list):
        return [_expand(child, path, budget) for child in node]
    return VARIABLE.sub(value, node) if isinstance(node, str) else node


def _describe(error: ErrorDetails) -> str:
    location = list(map(str, error["loc"]))
    kind = error["type"]
    context = error.get("ctx", {})
    message = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    if kind == "extra_forbidden":
        message = "unknown key." + (_home_of(location) or _hint(location[-1], _keys_at(location[:-1])))
    elif kind == "missing":
        message = "required"
    elif kind in ("literal_error", "union_tag_invalid"):
        choices = re.findall(r"'([^']+)'", context.get("expected") or context["expected_tags"])
        given = str(context.get("tag", error["input"]))
        subject = "kind " if "tag" in context else ""
        message = f"{subject}can't be {given[:40]!r}." + _hint(given, choices)
    elif kind in ("union_tag_not_found", "model_attributes_type"):
        message = "expected a kind, such as {kind: text}"
    elif kind == "dict_type" and (example := MAP_EXAMPLES.get(".".join(location[:2]))):
        message = f"expected a form such as {example}"
    elif kind == "model_type":
        message = f"expected a section with keys among: {', '.join(_keys_at(location))}"
    if location[:1] == ["features"]:
        del location[2:3]  # the kind, which is no key of the user's
    return ": ".join(filter(None, [".".join(location), message[0].lower() + message[1:]]))


def _home_of(location: list[str]) -> str:
    """For a key at the top that belongs in a section."""
    homes = [name for name, field in Config.model_fields.items() if name != "features" and _sections(field.annotation)]
    found = [f"{name}.{location[0]}" for name in homes if len(location) == 1 and location[0] in _keys_at([name])]
    return f" Did you mean {found[0]}?" if len(found) == 1 else ""


def _hint(given: str, choices: list[str]) -> str:
    close = get_close_matches(given.lower(), choices, 1) or get_close_matches(given.upper(), choices, 1)
    return f" Did you mean {close[0]}?" if close else f" Expected one of: {', '.join(choices)}"


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _sections(inner)]


def _keys_at(location: list[str]) -> list[str]:
    section: type[BaseModel] = Config
    for key in location:
        options = _sections(section.model_fields[key].annotation)
        if key == "features":
            kinds = {get_args(option.model_fields["kind"].annotation)[0]: option for option in options}
            return list(kinds[location[2]].model_fields)
        section = options[0]
    return list(section.model_fields)
