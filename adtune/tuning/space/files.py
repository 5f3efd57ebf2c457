"""Finding and reading search-space files."""

from collections.abc import Mapping
from pathlib import Path

import yaml

import adtune
from adtune.errors import InputError, suggestion
from adtune.tuning.space.dimensions import Space
from adtune.tuning.space.syntax import overridden, parse_space
from adtune.workspace.root import PathLike

MAX_BYTES = 256 * 1024
MAX_NESTING = 24
MAX_VALUES = 20_000


def shipped_spaces() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(adtune.__file__).parent
    folder = package / "search_spaces"
    if not folder.is_dir():
        folder = package.parent / "search_spaces"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def is_shipped(space: PathLike) -> bool:
    return str(space) in shipped_spaces()


def load_space(space: PathLike, task: str, overrides: Mapping[str, object] | None = None) -> Space:
    """A shipped space by name, or a file."""
    shipped = shipped_spaces()
    path = shipped.get(str(space), Path(space).expanduser())
    if not path.is_file():
        raise InputError(
            f"'{space}' is neither a file nor a shipped space. {suggestion(str(space), shipped)}"
        )
    try:
        with path.open("rb") as file:
            content = read_yaml(file.read(MAX_BYTES + 1))
        loaded = parse_space(content, task, name=str(space) if is_shipped(space) else path.name)
    except InputError as error:
        raise InputError(f"{space}: {error}") from None
    return with_overrides(loaded, overrides or {})


def with_overrides(space: Space, overrides: Mapping[str, object]) -> Space:
    """An override may be YAML text, as ``--set`` gives it."""
    try:
        return overridden(space, {key: _form(value) for key, value in overrides.items()})
    except InputError as error:
        raise InputError(f"--set: {error}") from None


def _form(value: object) -> object:
    is_yaml = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return read_yaml(str(value).encode()) if is_yaml else value


class _Loader(yaml.SafeLoader):
    """Leaves numbers as text for each key to check: YAML would read 010 as 8, and 1:30 as 90."""


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def read_yaml(text: bytes) -> object:
    if len(text) > MAX_BYTES:
        raise InputError(f"A search space may have at most {MAX_BYTES // 1024} kB.")
    text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # Text pasted from a web page has them.
    try:
        _check_nesting(text)
        root = yaml.compose(text, _Loader)
        if root is None:
            return None
        _check_nodes(root)
        return _Loader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "This"
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{line} is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError("This is not YAML text. Save it as plain UTF-8.") from None


def _check_nesting(text: bytes) -> None:
    """On the stream of events, since composing deep nesting would overflow the stack."""
    level = 0
    for event in yaml.parse(text, _Loader):
        level += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if level > MAX_NESTING:
            raise InputError(f"A search space may be nested at most {MAX_NESTING} levels deep.")


def _check_nodes(root: yaml.Node) -> None:
    """Follows aliases, through which a short file can be huge or endless."""
    waiting = [(root, 0)]
    count = 0
    while waiting:
        node, level = waiting.pop()
        count += 1
        if level > MAX_NESTING or count + len(waiting) > MAX_VALUES:
            raise InputError(f"A search space may have at most {MAX_VALUES} values in {MAX_NESTING} levels.")
        if isinstance(node, yaml.MappingNode):
            _check_unique([key for key, _ in node.value])
            waiting += [(child, level + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(child, level + 1) for child in node.value]


def _check_unique(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise InputError(
                    f"Line {key.start_mark.line + 1} gives '{key.value}' a second time. Remove one."
                )
            seen.add(key.value)
