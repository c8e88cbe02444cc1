"""Writes GGUF files that llama-bench can time: a model's shapes, with random numbers and no vocabulary."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np

PRESETS = Path(__file__).parent.parent / "data/models"


def write_f16(model: str, path: Path) -> None:
    config = json.loads((Path(model) if model.endswith(".json") else PRESETS / f"{model}.json").read_text())
    config = config.get("text_config", config)
    width, wide = config["hidden_size"], config["intermediate_size"]
    head = config.setdefault("head_dim", width // config["num_attention_heads"])
    queries, keys = (config[f"num_{kind}_heads"] * head for kind in ("attention", "key_value"))
    file = gguf.GGUFWriter(path, "llama")
    for key, name in {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
        "attention.key_length": "head_dim",
        "attention.value_length": "head_dim",
        "rope.dimension_count": "head_dim",
        "vocab_size": "vocab_size",
    }.items():
        file.add_uint32(f"llama.{key}", config[name])
    file.add_float32("llama.attention.layer_norm_rms_epsilon", 1e-5)
    file.add_string("tokenizer.ggml.model", "none")
    shapes = {"token_embd": (config["vocab_size"], width), "output_norm": (width,)}
    layer = {"attn_norm": (width,), "ffn_norm": (width,), "attn_q": (queries, width), "attn_output": (width, queries)}
    layer |= {"attn_k": (keys, width), "attn_v": (keys, width)}
    layer |= {"ffn_gate": (wide, width), "ffn_up": (wide, width), "ffn_down": (width, wide)}
    shapes |= {f"blk.{i}.{name}": shape for i in range(config["num_hidden_layers"]) for name, shape in layer.items()}
    noise = (np.random.default_rng(0).normal(size=(1 << 20) + 7) * width**-0.5).astype(np.float16)
    for name, shape in shapes.items():
        file.add_tensor(f"{name}.weight", np.ones(shape, np.float32) if len(shape) == 1 else np.resize(noise, shape))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def gguf_of(model: str, weights: str, llama_cpp: Path, folder: Path) -> Path:
    """The file in `folder`, which is made if it is not there. `model` is a preset or a config file."""
    path = folder / f"{Path(model).name}-{weights}.gguf"
    if path.exists():
        return path
    if weights == "fp16":
        write_f16(model, path)
    else:
        whole = gguf_of(model, "fp16", llama_cpp, folder)
        subprocess.run([llama_cpp / "llama-quantize", whole, path, weights.upper()], check=True, capture_output=True)
    return path
