"""Times llama.cpp on this CPU, and writes the median of each run as a table that `tierline calibrate` reads.

The machine is probed before each model's turn, and the probe with the median memory rate is kept beside the table.
"""

import argparse
import csv
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from json_output import output_of
from llama_cpp_files import gguf_of

GENERATED = 32
Run = tuple[str, str, int, int, str]  # model, weights, input, output, metric


def timed_runs(arguments: argparse.Namespace, model: str, threads: int, folder: Path) -> Iterator[tuple[Run, float]]:
    for weights in arguments.weights:
        file = gguf_of(model, weights, arguments.llama_cpp, folder)
        bench = [arguments.llama_cpp / "llama-bench", "-m", file, "-t", threads, "-r", 1, "-o", "json"]
        results = output_of(*bench, "-p", arguments.prompts, "-n", GENERATED)
        if arguments.depth:
            results += output_of(*bench, "-p", 0, "-n", GENERATED, "-d", arguments.depth)
        for each in results:
            if each["n_prompt"]:
                yield (model, weights, each["n_prompt"], 1, "prefill_tok_s"), each["avg_ts"]
            else:
                yield (model, weights, max(each["n_depth"], 1), GENERATED, "decode_tok_s"), each["avg_ts"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tierline", help="the program")
    parser.add_argument("llama_cpp", type=Path, help="a folder with llama-bench and llama-quantize, built natively")
    parser.add_argument("table", type=Path, help="the CSV file to write")
    parser.add_argument("--models", nargs="+", required=True, help="presets or config files, with tied embeddings")
    parser.add_argument("--weights", nargs="+", default=["fp16", "q8_0", "q4_0"])
    parser.add_argument("--prompts", default="512", help="lengths, with commas between")
    parser.add_argument("--depth", type=int, help="also decode after so many tokens")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--files", type=Path, help="where to keep the GGUF files (default: nowhere)")
    arguments = parser.parse_args()
    device = arguments.table.with_suffix(".toml")
    rates: dict[Run, list[float]] = {}
    probes: list[tuple[float, str]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models * arguments.turns:
            probe = output_of(arguments.tierline, "probe", "--quick", "--on=cpu", "--save", device, "--format=json")
            probes.append((probe["tiers"]["memory"]["read_bytes_per_s"], device.read_text()))
            folder = arguments.files or Path(scratch)
            for run, rate in timed_runs(arguments, model, probe["environment"]["threads"], folder):
                rates.setdefault(run, []).append(rate)
    device.write_text(statistics.median_low(probes)[1])
    with arguments.table.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["device", "engine", "model", "weights", "input", "output", "metric", "value", "note"])
        for run, each in rates.items():
            spread = f"{min(each):.4g} to {max(each):.4g}"
            table.writerow([device.name, "llama.cpp", *run, f"{statistics.median(each):.4g}", spread])


if __name__ == "__main__":
    main()
