"""Times tierline's kernels and their peers in turn, and prints the median of each turn's ratio."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from json_output import output_of
from llama_cpp_files import gguf_of

DECODE_STEPS = 64
ATTENTION = (1, 8, 2048, 128)
ATTENTION_FLOPS = 4 * 8 * 128 * 2048 * 2049 / 2


@dataclass
class Pair:
    """One turn of one comparison, in a unit of which more is better."""

    work: str
    unit: str
    ours: float
    theirs: float
    target: float


def median_time(work: Callable[[], object], wait: Callable[[], object] = lambda: None, repeats: int = 1) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        wait()
        times.append((time.perf_counter() - start) / repeats)
    time.sleep(0.5)  # until the peer's threads have stopped spinning
    return statistics.median(times[2:])


@dataclass
class Tierline:
    program: str
    device: Path
    on: str
    threads: int = 0

    def probe(self) -> Any:
        probe = output_of(self.program, "probe", "--quick", "--on", self.on, "--save", self.device, "--format", "json")
        self.threads = probe["environment"].get("threads", 0)
        return probe

    def bench(self, *words: object) -> Any:
        return output_of(self.program, "bench", *words, "--device", self.device, "--format", "json")

    def variant(self, experiment: str, name: str, *words: object) -> Any:
        return self.bench(experiment, "--variant", name, *words)["variants"][0]


def giga(result: Any, amount: str) -> float:
    return float(result[amount] / result["measured_s"] / 1e9)


def attention_pair(tierline: Tierline, target: float, dtype: Any) -> Pair:
    on_gpu = tierline.on == "gpu"
    q, k, v = (torch.randn(ATTENTION, dtype=dtype, device="cuda" if on_gpu else "cpu") for _ in range(3))
    ours = giga(tierline.variant("attention", "flash"), "flops")
    theirs = median_time(
        lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        torch.cuda.synchronize if on_gpu else lambda: None,
        50 if on_gpu else 1,
    )
    return Pair("causal attention; PyTorch SDPA", "GFLOP/s", ours, ATTENTION_FLOPS / theirs / 1e9, target)


def cpu_pairs(tierline: Tierline) -> Iterator[Pair]:
    probe = tierline.probe()
    memory = probe["tiers"]["memory"]
    gemv = giga(tierline.variant("quantization", "bf16"), "bytes")
    yield Pair("GEMV, bf16; probed reads", "GB/s", gemv, memory["read_bytes_per_s"] / 1e9, 0.92)
    # The probe reports its best round, and a kernel its median.
    rounds = [
        each["bytes_per_s"] for each in probe["readings"] if (each["group"], each["series"]) == ("memory", "read")
    ]
    yield Pair("GEMV, bf16; the probe's middle round", "GB/s", gemv, statistics.median(rounds) / 1e9, 0.92)
    for name in ("pages-16", "pages-16-int8"):
        decode = tierline.variant("kv-layout", name)
        bound = decode["bytes"] / decode["floor_s"] / 1e9
        yield Pair(f"decode attention, {name}; roofline", "GB/s", giga(decode, "bytes"), bound, 0.6)
    copy = max(giga(tierline.variant("transpose", "copy", "--size", 8192), "bytes"), memory["copy_bytes_per_s"] / 1e9)
    ours = giga(tierline.variant("transpose", "padded", "--size", 8192), "bytes")
    yield Pair("transpose; the faster of two copies", "GB/s", ours, copy, 0.6)

    a, b, out = (torch.randn(2048, 2048) for _ in range(3))
    ours = giga(tierline.variant("tiling", "registers", "--size", 2048), "flops")
    # NumPy's wheels carry OpenBLAS. Each peer gets the better of its two layouts.
    openblas = min(median_time(product_in_numpy(a, right, out)) for right in (b, b.T))
    pytorch = min(median_time(product_in_torch(a, right, out)) for right in (b, b.T))
    for peer, seconds in (("OpenBLAS", openblas), ("PyTorch", pytorch)):
        yield Pair(f"SGEMM 2048; {peer}", "GFLOP/s", ours, 2 * 2048**3 / seconds / 1e9, 1)
    yield attention_pair(tierline, 1.15, torch.float32)


def product_in_numpy(a: Any, b: Any, out: Any) -> Callable[[], object]:
    return lambda: np.matmul(a.numpy(), b.numpy(), out=out.numpy())


def product_in_torch(a: Any, b: Any, out: Any) -> Callable[[], object]:
    return lambda: torch.matmul(a, b, out=out)


def decode_pairs(tierline: Tierline, llama_cpp: Path, scratch: Path) -> Iterator[Pair]:
    """Both decode from an empty cache. llama.cpp gets the better of its two ways to attend."""
    for ours, theirs, target in (("fp16", "F16", 1.05), ("q8_0", "Q8_0", 1.15), ("q4_0", "Q4_0", 1.15)):
        file = gguf_of("llama-3.2-1b", ours, llama_cpp, scratch)
        run = tierline.bench("model", "llama-3.2-1b", "--weights", ours, "--input", 1, "--output", DECODE_STEPS + 1)
        flags = ["-p", 0, "-n", DECODE_STEPS, "-t", tierline.threads, "-fa", "0,1", "-r", 1, "-o", "json"]
        rate = max(each["avg_ts"] for each in output_of(llama_cpp / "llama-bench", "-m", file, *flags))
        yield Pair(f"1B decode, {theirs}; llama.cpp", "tokens/s", run["decode"]["measured_tokens_per_s"], rate, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tierline", help="the program")
    parser.add_argument("--llama-cpp", type=Path, help="a folder with llama-bench and llama-quantize, built natively")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    turns: dict[str, list[Pair]] = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cpu, gpu = (Tierline(arguments.tierline, scratch / f"{on}.toml", on) for on in ("cpu", "gpu"))
        for _ in range(arguments.turns):
            pairs = list(cpu_pairs(cpu))
            if arguments.llama_cpp:
                pairs += decode_pairs(cpu, arguments.llama_cpp, scratch)
            if torch.cuda.is_available():
                gpu.probe()
                on_gpu = attention_pair(gpu, 0.5, torch.float16)
                on_gpu.work = f"GPU, {on_gpu.work}"
                pairs.append(on_gpu)
            for pair in pairs:
                turns.setdefault(pair.work, []).append(pair)
    print(f"{'work; peer':44}{'unit':>9}{'ours':>8}{'peer':>8}{'ratio':>7}{'least':>7}{'most':>7}{'target':>8}")
    for work, pairs in turns.items():
        ratios = [pair.ours / pair.theirs for pair in pairs]
        ours, theirs = statistics.median(p.ours for p in pairs), statistics.median(p.theirs for p in pairs)
        print(f"{work:44}{pairs[0].unit:>9}{ours:8.1f}{theirs:8.1f}", end="")
        print(f"{statistics.median(ratios):7.2f}{min(ratios):7.2f}{max(ratios):7.2f}{pairs[0].target:8.2f}")
    print(f"Medians of {arguments.turns} turns. PyTorch {torch.__version__}, NumPy {np.__version__}.")


if __name__ == "__main__":
    main()
