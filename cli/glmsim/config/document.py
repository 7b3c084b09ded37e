"""A YAML 1.2 file as text values that remember their lines.

Every scalar stays text until the schema asks for a number, so `no`, `12:00:00` and `1e-6` mean
what the field needs them to mean.
"""

from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from glmsim.config.names import canonical
from glmsim.errors import InputError, unknown
from glmsim.formula.parse import QUOTE_HINT

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 500_000, 50_000, 20
MAX_CHARACTERS = 2_000_000  # with every alias written out

Place = tuple[str | int, ...]
Schema = TypeVar("Schema", bound=BaseModel)


class MisplacedError(InputError):
    """A fault at `place`, which is relative to the value being checked."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


class Section(BaseModel):
    """A mapping whose keys may be typed in any case. An empty value counts as absent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    # Keys whose absence means something that an empty value may not have meant.
    never_empty: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        given: dict[str, Any] = {}
        for key, value in raw.items():
            name = canonical(key) if canonical(key) in cls.model_fields else key
            if name not in cls.model_fields and cls.model_config.get("extra") != "allow":
                hint = f" ({QUOTE_HINT})" if key.endswith(")") else ""
                raise MisplacedError((key,), unknown("key", key, cls.model_fields) + hint)
            if name in given:
                raise MisplacedError((key,), f"the key {key!r} is given twice")
            given[name] = value
        for key in (key for key, value in given.items() if value is None):
            if key not in cls.model_fields or key in cls.never_empty:
                raise MisplacedError(
                    (key,),
                    QUOTE_HINT
                    if key.endswith(")")
                    else ("it has no value; give it one, or delete the key"),
                )
        return {name: value for name, value in given.items() if value is not None}


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._count = self._characters = 0
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is larger than {MAX_BYTES:,} bytes")
        try:
            root = YAML(typ="safe", pure=True).compose(path.read_bytes())
        except YAMLError as error:
            raise InputError(_syntax_message(path, error)) from None
        except RecursionError:
            raise InputError(f"{path}: values are nested more than {MAX_DEPTH} deep") from None
        self.content = {} if root is None else self._plain(root, ())

    def _plain(self, node: Node, place: Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        self._count += 1
        if len(place) > MAX_DEPTH or self._count > MAX_VALUES:
            limits = f"more than {MAX_VALUES:,} values, or nested more than {MAX_DEPTH} deep"
            raise self.error(place[:1], limits)
        self._characters += len(str(place[-1:])) + len(node.value)
        if self._characters > MAX_CHARACTERS:
            raise self.error(place[:1], f"its aliases give more than {MAX_CHARACTERS:,} characters")
        kind = str(node.tag).removeprefix("tag:yaml.org,2002:")
        if kind.startswith(("!", "python")):
            raise self.error(place, f"YAML tags such as {kind!r} are not allowed")
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        return None if kind == "null" else node.value.strip()

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise InputError(f"{self.path}, line {line}: a key must be a name")
            key = key.strip()
            if key in mapping:
                first = self._lines[(*place, key)]
                raise InputError(
                    f"{self.path}, line {line}: the key {key!r} is given twice, first on line "
                    f"{first}"
                )
            self._lines[(*place, key)] = line
            mapping[key] = self._plain(value, (*place, key))
        merged = mapping.pop("<<", {})
        if not isinstance(merged, dict):
            raise self.error((*place, "<<"), "only one mapping can be merged in")
        return merged | mapping

    def describe(self, place: Place, message: str) -> str:
        """The message, led by the file, the line and the path of the nearest value that exists."""
        found: Place = ()
        for step in place:
            siblings = [key for key in self._lines if key and key[:-1] == found]
            same = [key for key in siblings if key[-1] == step]
            similar = [key for key in siblings if canonical(key[-1]) == canonical(step)]
            found = (same or similar or [found])[0]
        path = ".".join(step for step in found if isinstance(step, str))
        lead = f"{self.path}, line {self._lines.get(found, 1)}"
        return f"{lead}: {path}: {message}" if path else f"{lead}: {message}"

    def error(self, place: Place, message: str) -> InputError:
        return InputError(self.describe(place, message))

    def validate(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.content)
        except ValidationError as failure:
            problems = [self._explain(problem) for problem in failure.errors()[:5]]
            raise InputError("\n".join(dict.fromkeys(problems))) from None

    def _explain(self, problem: Any) -> str:
        place, cause = problem["loc"], problem.get("ctx", {}).get("error")
        if cause is not None:
            return self.describe(place + getattr(cause, "place", ()), str(cause))
        if problem["type"] == "missing":
            return self.describe(place, f"the key {place[-1]!r} is missing")
        wanted = problem["msg"].removeprefix("Input ").partition(", unable")[0]
        if problem["type"] in ("model_type", "dict_type"):
            wanted = "should be a block of 'key: value' lines"
        return self.describe(place, f"{str(problem['input'])[:80]!r} {wanted}")


def _syntax_message(path: Path, error: YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{path}: cannot be read as text ({str(error).splitlines()[0]}); save it as UTF-8"
    problem = str(getattr(error, "problem", ""))
    hint = "; indent with spaces, not tabs" if "\\t" in problem else ""
    if "\u00a0".encode() in b"".join(path.read_bytes().splitlines()[: mark.line + 1]):
        hint += "; a no-break space, as pasted from a web page, may be the cause"
    if start := getattr(error, "context_mark", None):
        hint += f" (in what begins on line {start.line + 1})"
    return f"{path}, line {mark.line + 1}: not valid YAML: {problem}{hint}"
