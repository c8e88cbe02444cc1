"""Why a language model is slow, whether it fits, and what to change.

Each function is the command of its name, and each keyword one of its flags: `--max-context 32k` is
`max_context="32k"`. `tierline COMMAND --help` describes them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._core import InputError, __version__
from ._invocation import TierlineWarning, invoke
from ._results import (
    Explanation,
    Fit,
    Inspection,
    Probe,
    Reconciliation,
    Record,
    Result,
    Simulation,
    Sweep,
    Training,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _flags

__all__ = [
    "Explanation",
    "Fit",
    "InputError",
    "Inspection",
    "Probe",
    "Reconciliation",
    "Record",
    "Result",
    "Simulation",
    "Sweep",
    "TierlineWarning",
    "Training",
    "__version__",
    "explain",
    "fit",
    "inspect",
    "probe",
    "reconcile",
    "simulate",
    "sweep",
    "train",
]


def explain(model: _flags.Model | None = None, **flags: Unpack[_flags.Explain]) -> Explanation:
    """Where a model's bytes go, what limits it, and what would help."""
    return Explanation(invoke("explain", model, (), flags))


def fit(model: _flags.Model | None = None, **flags: Unpack[_flags.Fit]) -> Fit:
    """The most that fits, and the command line that starts it."""
    return Fit(invoke("fit", model, (), flags))


def sweep(model: _flags.Model | None = None, **flags: Unpack[_flags.Sweep]) -> Sweep:
    """Which configuration is best. Any keyword takes a list."""
    return Sweep(invoke("sweep", model, (), flags))


def simulate(model: _flags.Model | None = None, **flags: Unpack[_flags.Simulate]) -> Simulation:
    """What a server will do under load."""
    return Simulation(invoke("simulate", model, (), flags))


def train(model: _flags.Model, **flags: Unpack[_flags.Train]) -> Training:
    """Whether training fits, how long a step takes, and which layout is fastest."""
    return Training(invoke("train", model, (), flags))


def inspect(*files: _flags.File, **flags: Unpack[_flags.Inspect]) -> Inspection:
    """What a profile, a log or a benchmark says is wrong."""
    return Inspection(invoke("inspect", None, files, flags))


def reconcile(model: _flags.Model, *files: _flags.File, **flags: Unpack[_flags.Reconcile]) -> Reconciliation:
    """Whether a measurement bears the prediction out, and where the time went."""
    return Reconciliation(invoke("reconcile", model, files, flags))


def probe(**flags: Unpack[_flags.Probe]) -> Probe:
    """What this machine really delivers. Afterwards, `device="local"` names it."""
    return Probe(invoke("probe", None, (), flags))
