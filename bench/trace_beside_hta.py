"""Times `tierline inspect` on made-up PyTorch traces, beside Holistic Trace Analysis.

The peer holds a whole trace in memory, so it gets only the smaller one.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

FUNCTORS = ("CUDAFunctor_add", "MulFunctor", "silu_kernel", "rsqrt_kernel_cuda")
ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{}<c10::BFloat16>, std::array<char*, 3ul> >(int)"
)
PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""


def event(category: str, name: str, place: tuple[int, int], start: int, length: int, arguments: object) -> str:
    """Laid out as the profiler writes it. Times are given in nanoseconds."""
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {place[0]}, "tid": {place[1]},\n'
        f'    "ts": {start // 1000}.{start % 1000:03}, "dur": {length / 1000:.3f},\n'
        f'    "args": {json.dumps(arguments)}\n  }}'
    )


def events() -> Iterator[str]:
    """For each kernel: a view, its operator, the call that launches it, and the two ends of an arrow."""
    draw = random.Random(1)
    now, host, device = 1_700_000_000_000_000, (4242, 4242), (0, 7)
    for number in range(1, sys.maxsize):
        tokens = 128 * draw.randint(1, 64)
        is_product = number % 4 == 0
        sizes = [[tokens, 4096], [4096 if is_product else tokens, 4096]]
        shapes = {"Input type": ["c10::BFloat16"] * 2, "Input Strides": [[4096, 1]] * 2, "Input Dims": sizes}
        inputs = {"External id": number, "Concrete Inputs": ["", ""], **shapes, "Ev Idx": number}
        link = {"External id": number, "correlation": number}
        launch = {"device": 0, "context": 1, "stream": 7, "registers per thread": 32, "shared memory": 0}
        launch_shape = {**link, **launch, "grid": [tokens, 1, 1], "block": [128, 1, 1]}
        kernel = "sm90_xmma_gemm_bf16bf16_bf16f32" if is_product else ELEMENTWISE.format(draw.choice(FUNCTORS))
        length = draw.randint(5_000, 60_000)
        yield event("cpu_op", "aten::view", host, now, 900, inputs)
        yield event("cpu_op", "aten::mm" if is_product else "aten::add", host, now + 1000, 9000, inputs)
        yield event("cuda_runtime", "cudaLaunchKernel", host, now + 3000, 5000, {**link, "cbid": 211})
        yield event("kernel", kernel, device, now + 9000, length, launch_shape)
        for phase, (pid, tid) in (("s", host), ("f", device)):
            yield (
                f'  {{\n    "ph": "{phase}", "id": {number}, "pid": {pid}, "tid": {tid}, "ts": {now // 1000 + 3},\n'
                '    "cat": "ac2g", "name": "ac2g"\n  }'
            )
        now += max(length, 10_000) + 2000


def write_trace(path: Path, size: int) -> None:
    device = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "warpSize": 32}
    with path.open("w") as file:
        written = file.write(
            f'{{\n"schemaVersion": 1,\n"deviceProperties": [{json.dumps(device)}],\n'
            '"distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},\n"traceEvents": [\n'
        )
        for text in events():
            written += file.write(text)
            if written >= size:
                break
            written += file.write(",\n")
        file.write("\n]\n}\n")


def measure(command: list[str]) -> tuple[float, int]:
    """Seconds on the clock, and the most bytes that it held."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tierline", help="the program")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print("| Trace | Program | Median time | MB/s | Peak memory |\n| --: | --- | --: | --: | --: |")
    for megabytes, has_peer in ((200, True), (2000, False)):
        with tempfile.TemporaryDirectory() as folder:
            write_trace(Path(folder) / "rank-0.json", megabytes * 10**6)
            commands = {"tierline": [arguments.tierline, "inspect", folder]}
            if has_peer:
                commands["Holistic Trace Analysis"] = [sys.executable, "-c", PEER, folder]
            turns = [{name: measure(command) for name, command in commands.items()} for _ in range(arguments.turns)]
            for name in commands:
                seconds = statistics.median(turn[name][0] for turn in turns)
                peak = max(turn[name][1] for turn in turns)
                figures = f"{seconds:.2f} s | {megabytes / seconds:.0f} | {peak / 1e6:,.0f} MB"
                print(f"| {megabytes:,} MB | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
