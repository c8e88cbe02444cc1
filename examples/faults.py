"""Runs measure.py with a fault planted in a Llama's activations, for `tierline check` to find.

Usage: python faults.py strided|unfused ARGUMENTS, in the folder that has measure.py.
"""

import argparse
import sys
from typing import Any

import measure
import torch


def strided(values: torch.Tensor) -> torch.Tensor:
    """The same numbers, with each token's features far apart."""
    return torch.nn.functional.silu(values).mT.contiguous().mT


def unfused(values: torch.Tensor) -> torch.Tensor:
    return values / (1 + torch.exp(-values))


fault = {"strided": strided, "unfused": unfused}[sys.argv.pop(1)]
load_sound_model = measure.load


def load(arguments: argparse.Namespace) -> Any:
    model = load_sound_model(arguments)
    for layer in model.model.layers:
        layer.mlp.act_fn.forward = fault
    return model


measure.load = load
measure.main()
