"""From a call in Python to a command line."""

from __future__ import annotations

import difflib
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import _core

# A result has methods for these.
OUTPUT_FLAGS = {"--format", "--out", "--plots", "--measurement-plan", "--measurement-script"}


class TierlineWarning(UserWarning):
    """What the command would have written to standard error."""


def flags_of(command: str) -> dict[str, tuple[str, bool]]:
    """By keyword: each flag, and whether it takes a value."""
    reserved = {"--from": "from_", "--as": "as_"}
    return {
        reserved.get(flag, flag[2:].replace("-", "_")): (flag, takes_value)
        for flag, takes_value in _core.flags(command).items()
        if flag not in OUTPUT_FLAGS
    }


def text_of(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Mapping):
        return ",".join(f"{key}={text_of(each)}" for key, each in value.items())
    if isinstance(value, Iterable):
        return ",".join(map(text_of, value))
    return str(value)


def words_of(command: str, keywords: Mapping[str, Any]) -> Iterator[str]:
    known = flags_of(command)
    for keyword, value in keywords.items():
        if keyword not in known:
            hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(keyword, known, 1))
            raise TypeError(f"{command}() got an unexpected keyword argument {keyword!r}{hint}")
        flag, takes_value = known[keyword]
        if value is None or (not takes_value and not value):
            continue
        if not takes_value:
            yield flag
        elif flag == "--set" and not isinstance(value, str):
            pairs = [{key: each} for key, each in value.items()] if isinstance(value, Mapping) else value
            for pair in pairs:
                yield from (flag, text_of(pair))
        else:
            yield from (flag, text_of(value))


def undashed(path: Any) -> str:
    text = os.fsdecode(path)
    return f"./{text}" if text.startswith("-") else text


def config_of(model: Any) -> dict[str, Any]:
    """Of a mapping, a config of transformers, or a model that has one."""
    source = model if isinstance(model, Mapping) else getattr(model, "config", model)
    if not isinstance(source, Mapping) and not hasattr(source, "to_dict"):
        raise TypeError(f"the model is a {type(model).__name__}; give a name, a path, a dict or a transformers config")
    return dict(source if isinstance(source, Mapping) else source.to_dict())


@contextmanager
def model_words(model: Any) -> Iterator[list[str]]:
    """A config in memory is read from a file that is named for it, like any other."""
    if model is None or isinstance(model, str | os.PathLike):
        yield [] if model is None else [undashed(model)]
        return
    config = config_of(model)
    name = Path(str(config.get("_name_or_path") or "")).name or Path(str(config.get("model_type"))).name
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name[:100]}.json")
        path.write_text(json.dumps(config, default=lambda value: str(value).removeprefix("torch.")))
        yield [str(path)]


def invoke(command: str, model: Any, files: Iterable[Any], keywords: Mapping[str, Any]) -> _core.Answer:
    with model_words(model) as first:
        words = [command, *first, *map(undashed, files), *words_of(command, keywords)]
        answer = _core.ask([os.fsencode(word) for word in words])
    for warning in answer.warnings:
        warnings.warn(warning, TierlineWarning, stacklevel=3)
    return answer
