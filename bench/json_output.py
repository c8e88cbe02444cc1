"""Runs a program that prints JSON."""

import json
import subprocess
from typing import Any


def output_of(*words: object) -> Any:
    return json.loads(subprocess.run([str(word) for word in words], check=True, capture_output=True).stdout)
