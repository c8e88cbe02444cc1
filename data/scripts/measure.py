"""Times or traces a fixed batch under transformers, for `tierline reconcile`."""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import torch
import transformers

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a Hub id")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=TYPES, help="default: the checkpoint's")
    parser.add_argument("--attention", default="sdpa")
    parser.add_argument("--compile", action="store_true")
    for flag, default in {"batch": 1, "input": 128, "output": 32, "warm-up": 2, "repeats": 5}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--times", type=Path, help="write the times here")
    action.add_argument("--trace", type=Path, help="write a trace of one run here")
    action.add_argument("--mark", action="store_true", help="mark one run for nsys or ncu")
    return parser.parse_args()


def load(arguments: argparse.Namespace) -> Any:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=TYPES.get(arguments.dtype, "auto"), attn_implementation=arguments.attention
    )
    model.to(arguments.device)
    if arguments.compile:
        model.generation_config.cache_implementation = "static"
        model.forward = torch.compile(model.forward)
    return model


def run(model: Any, arguments: argparse.Namespace) -> float:
    ids = torch.randint(model.config.get_text_config().vocab_size, (arguments.batch, arguments.input))
    ids = ids.to(arguments.device)
    start = time.perf_counter()
    tokens = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        min_new_tokens=arguments.output,
        max_new_tokens=arguments.output,
        pad_token_id=0,
    )
    tokens.cpu()  # waits for the device
    return time.perf_counter() - start


def write_times(model: Any, arguments: argparse.Namespace) -> None:
    times = [run(model, arguments) for _ in range(arguments.repeats)]
    result = {
        "avg_latency": statistics.mean(times),
        "latencies": times,
        "model_id": arguments.model,
        "device_name": torch.cuda.get_device_name() if arguments.device == "cuda" else arguments.device,
        "backend": "torch-compile" if arguments.compile else "transformers",
        "dtype": None if getattr(model, "is_quantized", False) else {v: k for k, v in TYPES.items()}.get(model.dtype),
        "batch_size": arguments.batch,
        "input_len": arguments.input,
        "output_len": arguments.output,
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
    }
    arguments.times.write_text(json.dumps(result, indent=2))


def main() -> None:
    arguments = read_arguments()
    torch.manual_seed(0)
    model = load(arguments)
    for _ in range(arguments.warm_up):
        run(model, arguments)
    if arguments.times:
        write_times(model, arguments)
    elif arguments.trace:
        with torch.profiler.profile(record_shapes=True, profile_memory=arguments.device != "cpu") as profiler:
            run(model, arguments)
        profiler.export_chrome_trace(str(arguments.trace))
    else:
        with torch.cuda.profiler.profile():
            run(model, arguments)


if __name__ == "__main__":
    main()
