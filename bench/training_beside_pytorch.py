"""Holds `tierline train` against a step of transformers' Llama under PyTorch, on the CPU.

It compares the FLOPs with FlopCounterMode's, and the bytes saved for the backward pass with autograd's.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from typing import Any

import peft
import torch
import transformers
from json_output import output_of
from torch.utils.flop_counter import FlopCounterMode

SHAPE: dict[str, Any] = {
    "vocab_size": 4096,
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "use_cache": False,
}
BATCH, TOKENS = 2, 256
FLOP_TOLERANCE, BYTE_TOLERANCE = 0.01, 0.05
DTYPES = {"fp32": torch.float32, "pure-bf16": torch.bfloat16}
KERNELS = {"naive": "eager", "flash": "sdpa"}


@dataclass(frozen=True)
class Run:
    precision: str
    attention: str
    recompute: str
    lora_rank: int = 0


def model_for(run: Run) -> Any:
    config = transformers.LlamaConfig(**SHAPE)
    model: Any = transformers.AutoModelForCausalLM.from_config(
        config, dtype=DTYPES[run.precision], attn_implementation=KERNELS[run.attention]
    )
    if run.lora_rank:
        adapters = peft.LoraConfig(r=run.lora_rank, target_modules="all-linear")
        model = peft.get_peft_model(model, adapters, autocast_adapter_dtype=False)
    if run.recompute == "full":
        model.activation_checkpointing_enable({"use_reentrant": False})
        # Only the reentrant kind needs a gradient for the frozen embedding's result.
        model.disable_input_require_grads()
    return model.train()


def theirs(run: Run) -> tuple[int, int]:
    """FLOPs, and saved bytes: views of one storage count once, and weights not at all.

    FlopCounterMode counts a flash kernel's masked scores too, which that kernel skips. They are taken off.
    """
    model = model_for(run)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    saved: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            saved[storage.data_ptr()] = storage.nbytes()
        return tensor

    tokens = torch.randint(SHAPE["vocab_size"], (BATCH, TOKENS))
    with FlopCounterMode(display=False) as counter:
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
    by_operator = counter.get_flop_counts()["Global"]
    flash = sum(flops for operator, flops in by_operator.items() if "flash" in str(operator))
    masked = flash * (TOKENS - 1) // (2 * TOKENS)
    return counter.get_total_flops() - masked, sum(saved.values())


def ours(run: Run, tierline: str, folder: str) -> tuple[int, int]:
    """Naive attention does work out its masked scores, which only `scheduled_flops` has."""
    flags = {
        "--device": "h100-sxm",
        "--seq": TOKENS,
        "--global-batch": BATCH,
        "--micro-batch": BATCH,
        "--precision": run.precision,
        "--attention": run.attention,
        "--recompute": run.recompute,
        "--fusion": "none",
        "--format": "json",
    } | ({"--lora-rank": run.lora_rank} if run.lora_rank else {})
    answer = output_of(tierline, "train", folder, *(word for flag in flags.items() for word in flag))
    flops = answer["step"]["scheduled_flops" if run.attention == "naive" else "flops"]
    return round(flops), answer["capacity"]["saved_bytes_per_micro_batch"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tierline", help="the program")
    tierline = parser.parse_args().tierline
    transformers.logging.set_verbosity_error()
    runs = [
        Run(precision, attention, recompute, rank)
        for rank in (0, 16)
        for precision in DTYPES
        for attention in KERNELS
        for recompute in ("none", "full")
    ]
    print("| Precision | Attention | Recompute | LoRA rank | GFLOP | tierline | MB saved | tierline |")
    print("| --- | --- | --- | --: | --: | --: | --: | --: |")
    agrees = True
    with tempfile.TemporaryDirectory() as folder:
        transformers.LlamaConfig(**SHAPE).save_pretrained(folder)
        for run in runs:
            flops, saved = theirs(run)
            our_flops, our_saved = ours(run, tierline, folder)
            flop_error, byte_error = our_flops / flops - 1, our_saved / saved - 1
            agrees &= abs(flop_error) <= FLOP_TOLERANCE and abs(byte_error) <= BYTE_TOLERANCE
            print(
                f"| {run.precision} | {run.attention} | {run.recompute} | {run.lora_rank} "
                f"| {flops / 1e9:.2f} | {flop_error:+.2%} | {saved / 1e6:.2f} | {byte_error:+.2%} |",
                flush=True,
            )
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
