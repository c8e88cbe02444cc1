"""Holds `tierline train` against published runs that the estimates were not fitted to, and their peak memory.

docs/accuracy.md describes the folder of measurements.
"""

import argparse
import csv
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from json_output import output_of

Row = dict[str, str]
GIB = 2**30
COLUMNS = ("tp", "pp", "dp", "cp", "recompute", "micro_batch", "global_batch")


def is_bridge(row: Row) -> bool:
    return row["source"] == "megatron-bridge"


def engine_of(row: Row) -> str:
    if "megatron" in row["source"]:
        return "megatron"
    return "fsdp" if row["source"] == "llm-foundry" else "torchtitan"


def noted_flags(row: Row) -> list[str]:
    """What a row's note says, or its framework implies."""
    if row["scored"] == "1":
        flags = ["--attention", row["attention"], "--virtual-stages", row["virtual_stages"]]
        return flags + ["--sequence-parallel"] * int(row["sequence_parallel"])
    note = row["note"]
    flags = ["--sequence-parallel", "--routing", "balanced"]

    if is_bridge(row) or "async" in note.lower():
        flags += ["--tp-overlap", "on"]
    for key, flag in (("ep", "--ep"), ("vp", "--virtual-stages")):
        if found := re.search(rf"\b{key}=(\d+)", note):
            flags += [flag, found[1]]
    if "Interleaved" in note:
        flags += ["--virtual-stages", "2"]
    if note.endswith("; FSDP"):
        flags += ["--fusion", "none"]
    return flags


def had_eager_loss(row: Row) -> bool:
    """Known of the tables in torchtitan's paper. For torchao's runs on H100 it is inferred from their memory."""
    return "table" in row["note"] or (row["source"], row["device"]) == ("torchao-train", "h100-sxm")


def ask(tierline: str, data: Path, row: Row, flags: list[str]) -> Any:
    own_file = Path(__file__).parent / "training" / f"{row['device']}.toml"
    stated = {
        "--device": str(own_file) if own_file.exists() else row["device"],
        "--engine": engine_of(row),
        "--precision": row["precision"].replace("mxfp8", "fp8"),
        "--zero": row["zero_stage"] or "1",
        "--seq": row["seq_len"],
        "--format": "json",
    } | {"--" + column.replace("_", "-"): row[column] for column in COLUMNS if row[column]}
    command = [tierline, "train", str(data / "models" / row["config"]), *noted_flags(row), *flags]
    command += [word for flag in stated.items() for word in flag]
    return output_of(*command)


def memory_group(row: Row) -> str:
    if row["pp"] != "1":
        return f"{row['source']}, with a pipeline"
    return f"{row['source']}, with tensor parallelism" if row["tp"] != "1" else f"{row['source']}, FSDP"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tierline", help="the program")
    parser.add_argument("data", type=Path, help="the folder of measurements")
    arguments = parser.parse_args()
    with (arguments.data / "measurements/training.csv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["precision"] != "nvfp4"]

    errors: dict[str, list[float]] = defaultdict(list)
    in_range = []
    fullness = []
    for row in rows:
        measured = float(row["value"])
        if row["metric"] == "peak_gib":
            cases = {f"Memory: {memory_group(row)}": "none" if had_eager_loss(row) else "full"}
            if had_eager_loss(row):
                cases["Memory: those with an eager loss, if it were taken as fused"] = "full"
            for group, fusion in cases.items():
                answer = ask(arguments.tierline, arguments.data, row, ["--loss-fusion", fusion])
                errors[group].append(answer["capacity"]["reserved_bytes"] / GIB / measured - 1)
        elif row["scored"] == "1":
            capacity = ask(arguments.tierline, arguments.data, row, [])["capacity"]
            fullness.append(capacity["peak_bytes"] / capacity["total_bytes"])
        elif is_bridge(row):
            pace = ask(arguments.tierline, arguments.data, row, [])["pace"]
            rate = {end: pace[end]["tokens_per_s_per_device"] for end in ("slow", "estimate", "fast")}
            kind = "experts" if "--ep" in noted_flags(row) and "ep=1;" not in row["note"] else "dense"
            errors[f"Time: Megatron-Bridge, {kind}"].append(measured / rate["estimate"] - 1)
            in_range.append(rate["slow"] <= measured <= rate["fast"])

    print("| | Rows | Median error | Lowest | Highest |\n| --- | --: | --: | --: | --: |")
    for group, values in sorted(errors.items()):
        median = statistics.median(map(abs, values))
        print(f"| {group} | {len(values)} | {median:.1%} | {min(values):+.0%} | {max(values):+.0%} |")
    print(f"\n{sum(in_range)} of {len(in_range)} times are within their range.")
    over = sum(share > 1 for share in fullness)
    print(f"{over} of {len(fullness)} fitted runs are put over capacity; the fullest at {max(fullness):.1%}.")


if __name__ == "__main__":
    main()
