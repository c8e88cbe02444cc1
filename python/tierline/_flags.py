"""The keywords of each function, for type checkers. A test holds them to the command's flags."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypedDict


class Config(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


class HasConfig(Protocol):
    @property
    def config(self) -> Config: ...


File = str | PathLike[str]
Model = File | Mapping[str, Any] | Config | HasConfig
Count = int | str  # 32768 or "32k"
Number = float | str  # 0.2 or "20%"
Settings = str | Sequence[str] | Mapping[str, Any]  # {"memory.bandwidth": "2TB/s"}
Swept = Number | File | Iterable[Number | File] | Mapping[str, Any]


class Deployment(TypedDict, total=False):
    device: File
    set: Settings | None
    from_: str | None
    batch: Count | None
    input: Count | None
    output: Count | None
    weights: str | None
    kv: str | None
    tp: Count | None
    pp: Count | None
    stage_layers: Sequence[int] | None
    dp: Count | None
    ep: Count | None
    attention_dp: Count | None
    devices_per_host: Count | None
    network: str | None
    topology: str | None
    host_staging: bool | None
    engine: str | None
    calibration: File | None
    memory_fraction: Number | None
    max_context: Count | None
    max_sequences: Count | None
    full_windows: bool | None
    headroom: Number | None
    gpu_layers: Count | None
    cpu_moe: Count | None
    offload_weights: Number | None
    offload_kv: Number | None
    pinned: bool | None
    prefetch: bool | None
    host_bandwidth: str | None
    host_memory: str | None
    page_tokens: Count | None
    prefix: Count | None
    chunk_tokens: Count | None
    draft: File | None
    draft_tokens: Count | None
    acceptance: Number | None
    routing: str | None
    attention: str | None
    fusion: str | None
    overlap: str | None


class Explain(Deployment, total=False):
    phase: str | None
    by: str | None
    tier: str | None
    against: File | None
    burst: Number | None
    failed_hosts: Count | None


class Fit(Deployment, total=False):
    find: str | None
    burst: Number | None
    failed_hosts: Count | None


class Simulate(Deployment, total=False):
    timeline: File | None
    concurrency: Count | None
    rate: Number | None
    burstiness: Number | None
    requests: Count | None
    warm_up: Count | None
    length_spread: Number | None
    lengths: str | None
    seed: Count | None
    trace: File | None
    trace_columns: Sequence[str] | None
    trace_unit: str | None
    trace_block: Count | None
    slo_ttft: str | None
    slo_tpot: str | None
    slo_e2e: str | None
    slo_share: Number | None
    find: str | None
    prefix_cache: bool | None
    mix: bool | None
    router: str | None
    prefill_replicas: Count | None
    prefill_tp: Count | None
    prefill_device: File | None
    transfer: str | None


class Reconcile(Deployment, total=False):
    phase: str | None
    save: File | None
    burst: Number | None
    failed_hosts: Count | None


class Sweep(TypedDict, total=False):
    device: Swept | None
    set: Swept | None
    from_: Swept | None
    batch: Swept | None
    input: Swept | None
    output: Swept | None
    weights: Swept | None
    kv: Swept | None
    price: Swept | None
    phase: Swept | None
    tp: Swept | None
    pp: Swept | None
    stage_layers: Swept | None
    dp: Swept | None
    ep: Swept | None
    attention_dp: Swept | None
    devices_per_host: Swept | None
    network: Swept | None
    topology: Swept | None
    host_staging: Swept | None
    engine: Swept | None
    calibration: Swept | None
    memory_fraction: Swept | None
    max_context: Swept | None
    max_sequences: Swept | None
    full_windows: Swept | None
    headroom: Swept | None
    burst: Swept | None
    failed_hosts: Swept | None
    gpu_layers: Swept | None
    cpu_moe: Swept | None
    offload_weights: Swept | None
    offload_kv: Swept | None
    pinned: Swept | None
    prefetch: Swept | None
    host_bandwidth: Swept | None
    host_memory: Swept | None
    page_tokens: Swept | None
    prefix: Swept | None
    chunk_tokens: Swept | None
    draft: Swept | None
    draft_tokens: Swept | None
    acceptance: Swept | None
    routing: Swept | None
    attention: Swept | None
    fusion: Swept | None
    overlap: Swept | None
    slo_ttft: Swept | None
    slo_tpot: Swept | None
    slo_e2e: Swept | None
    slo_share: Swept | None
    length_spread: Swept | None


class Train(TypedDict, total=False):
    device: File
    set: Settings | None
    seq: Count | None
    global_batch: Count | None
    micro_batch: Count | None
    engine: str | None
    tokens: Number | None
    price: Number | None
    phase: str | None
    by: str | None
    tier: str | None
    devices: Count | None
    dp: Count | None
    zero: Count | None
    tp: Count | None
    sequence_parallel: bool | None
    tp_overlap: bool | None
    cp: Count | None
    ep: Count | None
    pp: Count | None
    virtual_stages: Count | None
    stage_layers: Sequence[int] | None
    devices_per_host: Count | None
    network: str | None
    topology: str | None
    host_staging: bool | None
    precision: str | None
    gradients: str | None
    optimizer: str | None
    lora_rank: Count | None
    weights: str | None
    recompute: str | None
    loss_chunks: Count | None
    attention: str | None
    fusion: str | None
    loss_fusion: str | None
    routing: str | None
    offload: str | None
    host_bandwidth: str | None
    host_memory: str | None
    headroom: Number | None


class Inspect(TypedDict, total=False):
    device: File | None
    set: Settings | None
    top: Count | None
    as_: str | None
    save: File | None
    index: Count | None


class Probe(TypedDict, total=False):
    quick: bool | None
    on: str | None
    threads: Count | None
    memory: str | None
    save: File | None
