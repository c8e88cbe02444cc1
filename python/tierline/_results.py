"""Results, as views of their JSON. The classes declare its main fields; the others are there too."""

from __future__ import annotations

import functools
import html
import json
import os
import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from . import _core

if TYPE_CHECKING:
    import pandas


@functools.cache
def record_types(kind: type[Record]) -> dict[str, type[Record]]:
    """The class of each field that holds a record, or a list of them."""
    return {
        name: part
        for name, hint in typing.get_type_hints(kind).items()
        for part in (hint, *typing.get_args(hint))
        if typing.get_origin(part) is None and isinstance(part, type) and issubclass(part, Record)
    }


class Record:
    """A JSON object, whose fields are attributes and items. Null is None, and means unknown."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        own: type = type(self)  # a Record is not hashable, but its class is
        kind = record_types(own).get(name, Record)
        value = self._fields[name]
        if isinstance(value, list):
            return [kind(each) if isinstance(each, dict) else each for each in value]
        return kind(value) if isinstance(value, dict) else value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self._fields == other._fields

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fields})"

    def to_dict(self) -> dict[str, Any]:
        """A copy of its JSON."""
        copy: dict[str, Any] = json.loads(json.dumps(self._fields))
        return copy


class Result(Record):
    """A command's answer. It prints as the command does, and shows as its page in a notebook."""

    _tables: ClassVar[tuple[str, ...]] = ()

    schema_version: int
    verdict: str
    warnings: list[str]

    def __init__(self, answer: _core.Answer) -> None:
        super().__init__(json.loads(answer.render("json")))
        self._answer = answer
        self.failed = answer.failed  # the command would have exited with 1

    def render(self, format: Literal["text", "json", "csv", "markdown", "html"] = "text") -> str:
        return self._answer.render(format)

    def save(self, path: str | os.PathLike[str]) -> None:
        """In the format that its ending names, and in one step."""
        self._answer.save(path)

    def plots(self) -> dict[str, str]:
        """The SVG text of each, by its name."""
        return self._answer.plots()

    def to_pandas(self, table: str | None = None) -> pandas.DataFrame:
        """The main table, or the one at a path such as "advice" or "decode.by_operator"."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas() needs pandas: pip install pandas") from error
        if table is not None:
            return pandas.json_normalize(functools.reduce(member_of, table.split("."), self._fields))
        found = {name: self._fields[name] for name in self._tables if self._fields.get(name) is not None}
        for rows in found.values():
            if isinstance(rows, list):
                return pandas.json_normalize(rows)
        if len(self._tables) == 1 and found:
            found = {name: row or {} for name, row in found[self._tables[0]].items()}
        scalars = [{key: value for key, value in row.items() if not isinstance(value, list)} for row in found.values()]
        return pandas.json_normalize(scalars).set_axis(list(found))

    def __repr__(self) -> str:
        return self.render().rstrip()

    def __reduce__(self) -> tuple[type[Record], tuple[dict[str, Any]]]:
        """A pickle keeps its fields, as a Record."""
        return Record, (self._fields,)

    def _repr_html_(self) -> str:
        page = html.escape(self.render("html").replace('href="#', 'href="about:srcdoc#'))
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:46rem;border:0" srcdoc="{page}"></iframe>'


def member_of(value: Any, key: str) -> Any:
    return value[int(key)] if isinstance(value, list) else value[key]


class Phase(Record):
    flops: float
    bytes: Record
    scheduled_bytes: Record
    floor_s: float
    limit: str
    estimate_s: float
    low_s: float
    high_s: float


class Capacity(Record):
    fits: bool
    weight_bytes: int
    kv_bytes_per_token: int
    kv_pool_tokens: int | None
    required_bytes: int
    total_bytes: int


class Advice(Record):
    change: str
    estimate_s: float
    estimated_gain: float
    fits: bool
    cost: str


class Explanation(Result):
    _tables = ("prefill", "decode", "request")

    prefill: Phase
    decode: Phase | None
    request: Phase
    capacity: Capacity
    advice: list[Advice]


class Fit(Result):
    _tables = ("answers",)

    fits: bool
    answers: Record
    command_line: str


class Point(Record):
    """It also has a field for each flag that was swept."""

    feasible: bool
    limit: str | None
    tokens_per_s_per_user: float | None
    tokens_per_s_per_device: float | None
    cost_per_million_tokens: float | None
    on_front: bool


class Sweep(Result):
    _tables = ("points",)

    points: list[Point]


class Latency(Record):
    mean: float
    p50: float
    p90: float
    p99: float


class Simulation(Result):
    """Where the model cannot load, it has only `loads` and the verdict."""

    _tables = ("ttft_s", "tpot_s", "e2e_s")

    loads: bool
    ttft_s: Latency
    tpot_s: Latency
    output_tokens_per_s: float


class TrainingCapacity(Record):
    fits: bool
    state_bytes: int
    peak_bytes: int


class Training(Result):
    _tables = ("forward", "backward", "optimizer", "step")

    step: Phase
    trainable_parameters: int
    capacity: TrainingCapacity


class Finding(Record):
    kind: str
    summary: str
    time_at_stake_s: float | None
    evidence: str
    remedy: str
    gain: str


class Inspection(Result):
    _tables = ("findings",)

    format: str
    limit: str
    findings: list[Finding]
    summary: Record


class Comparison(Record):
    phase: str
    measured_s: float
    floor_s: float
    estimate_s: float
    low_s: float
    high_s: float
    verdict: str
    gap: Record


class Reconciliation(Result):
    _tables = ("comparisons",)

    comparisons: list[Comparison]
    mapped_share: float | None
    next: str


class Probe(Result):
    _tables = ("readings",)

    tiers: Record
    compute: Record
