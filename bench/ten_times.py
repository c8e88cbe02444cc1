"""Times tierline on made-up inputs of a usual size, and of ten times that. Usage: ten_times.py TIERLINE"""

import json
import pickle
import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Maker = Callable[[Path, int], list[str]]
MIB = 1 << 20


def llama_config(layers: int) -> str:
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "vocab_size": 32000}
    return json.dumps({"model_type": "llama", "num_hidden_layers": layers, **sizes})


def inspecting(path: Path, header: str, rows: Iterable[str]) -> list[str]:
    with path.open("w") as file:
        file.write(header + "\n")
        file.writelines(row + "\n" for row in rows)
    return ["inspect", str(path)]


def deep_model(path: Path, layers: int) -> list[str]:
    path.write_text(llama_config(layers))
    return ["explain", str(path), "--device", "b200", "--tp", "8"]


def safetensors(folder: Path, tensors: int) -> list[str]:
    folder.mkdir()
    (folder / "config.json").write_text(llama_config(32))
    header = json.dumps(
        {
            f"model.layers.{i % 32}.mlp.{i}.weight": {"dtype": "F16", "shape": [4], "data_offsets": [8 * i, 8 * i + 8]}
            for i in range(tensors)
        }
    ).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8 * tensors))
    return ["model", str(folder)]


def gguf(path: Path, strings: int) -> list[str]:
    """A seed of the fuzzer, with one more value, which is as long as a tokenizer's."""
    seed = (Path(__file__).parents[1] / "tests/fuzz/seeds/gguf/llama.gguf").read_bytes()
    key = b"tokenizer.ggml.merges"
    value = struct.pack("<IIQ", 9, 8, strings) + (struct.pack("<Q", 12) + b"a token here") * strings
    values = struct.pack("<Q", struct.unpack_from("<Q", seed, 16)[0] + 1)
    path = path.with_suffix(".gguf")
    with path.open("wb") as file:
        file.write(seed[:16] + values + struct.pack("<Q", len(key)) + key + value + seed[24:])
        file.truncate(1024 * MIB)
    return ["model", str(path)]


def nsys_trace(path: Path, launches: int) -> list[str]:
    rows = (f"{9000 * i},8000,64,1,1,256,1,1,A GPU (0),7,kernel_{i % 300}" for i in range(launches))
    return inspecting(path, "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Device,Strm,Name", rows)


def ncu_details(path: Path, launches: int) -> list[str]:
    metrics = ["Duration,us", "DRAM Throughput,%", "Compute (SM) Throughput,%", *(f"Other {i},%" for i in range(77))]
    rows = (f"{i},kernel_{i},9.0,Speed,{metric},{1 + i % 90}" for i in range(launches) for metric in metrics)
    return inspecting(path, "ID,Kernel Name,CC,Section Name,Metric Name,Metric Unit,Metric Value", rows)


def smi_log(path: Path, samples: int) -> list[str]:
    rows = (f"{i % 8}, {i % 101} %, 900 MiB, 1000 MiB, 300.00 W" for i in range(samples))
    return inspecting(path, "index, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W]", rows)


def requests(path: Path, count: int) -> list[str]:
    rows = (f"{i / 8},{100 + i % 900},{1 + i % 200}" for i in range(count))
    return inspecting(path, "arrival_s,input_tokens,output_tokens", rows)


def snapshot(path: Path, allocations: int) -> list[str]:
    draw = random.Random(0)
    frames = [{"filename": "train.py", "line": line, "name": "step"} for line in range(20)]
    size = 20 * MIB
    events: list[dict[str, Any]] = [{"action": "segment_alloc", "addr": size, "size": size, "stream": 0}]
    for _ in range(allocations):
        block = {"addr": size, "size": draw.randint(2, 9) * MIB, "stream": 0}
        events += [{"action": action, **block, "frames": list(frames)} for action in ("alloc", "free_completed")]
    segment = {"address": size, "total_size": size, "blocks": [{"size": size, "state": "inactive"}]}
    path.write_bytes(pickle.dumps({"segments": [segment], "device_traces": [events]}))
    return ["inspect", str(path)]


def sweep(_: Path, points: int) -> list[str]:
    return f"sweep llama-3.1-8b --device h200 --batch 1..100 --input 1..{points // 100} --format csv".split()


CASES: list[tuple[str, int, Maker]] = [
    ("Layers of a model, in `explain`", 126, deep_model),
    ("Tensors in a safetensors header", 90_000, safetensors),
    ("Strings in a GGUF header", 450_000, gguf),
    ("Launches in a table of nsys", 200_000, nsys_trace),
    ("Distinct kernels in a table of ncu", 1000, ncu_details),
    ("Samples in a log of nvidia-smi", 200_000, smi_log),
    ("Requests in a trace", 200_000, requests),
    ("Allocations in a memory snapshot", 50_000, snapshot),
    ("Points of a sweep, as CSV", 10_000, sweep),
]


def measured(program: str, make: Maker, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder) / "usage"
        words = ["time", "-o", str(usage), "-f", "%U %S %M", program, *make(Path(folder) / "input", size)]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        user, system, kilobytes = map(float, usage.read_text().split())
    return f"{user + system:.2f} s, {kilobytes * 1024 / 1e6:.0f} MB"


if __name__ == "__main__":
    print("| Input | Usual size | Processor time, peak memory | At ten times that |\n| --- | ---: | ---: | ---: |")
    for name, usual, maker in CASES:
        figures = " | ".join(measured(sys.argv[1], maker, times * usual) for times in (1, 10))
        print(f"| {name} | {usual:,} | {figures} |", flush=True)
