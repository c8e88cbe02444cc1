import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import typing
from pathlib import Path

import pytest

import tierline
from tierline import _flags, _invocation

pytestmark = pytest.mark.filterwarnings("ignore::tierline.TierlineWarning")
LLAMA = "llama-3.1-8b"

CALLS = {
    f"explain {LLAMA} --device h200 --batch 4 --input 8k --pinned off --set memory.bandwidth=2TB/s": lambda: (
        tierline.explain(LLAMA, device="h200", batch=4, input="8k", pinned=False, set={"memory.bandwidth": "2TB/s"})
    ),
    f"fit {LLAMA} --device l4 --max-sequences 8": lambda: tierline.fit(LLAMA, device="l4", max_sequences=8),
    f"sweep {LLAMA} --device h200,b200 --batch 1,2,3": lambda: tierline.sweep(
        LLAMA, device=["h200", "b200"], batch=range(1, 4)
    ),
    f"simulate {LLAMA} --device h200 --rate 2.5 --requests 50": lambda: tierline.simulate(
        LLAMA, device="h200", rate=2.5, requests=50
    ),
    f"train {LLAMA} --device h200 --seq 2k --tp 2 --sequence-parallel --global-batch 4": lambda: tierline.train(
        LLAMA, device="h200", seq="2k", tp=2, sequence_parallel=True, global_batch=4
    ),
    "inspect examples/trace.json": lambda: tierline.inspect(Path("examples/trace.json")),
    f"reconcile {LLAMA} --device rtx-4090 examples/llama-bench.md": lambda: tierline.reconcile(
        LLAMA, "examples/llama-bench.md", device="rtx-4090"
    ),
}


def assert_has_its_declared_fields(record):
    for name, hint in typing.get_type_hints(type(record)).items():
        value = None if name.startswith("_") else getattr(record, name)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, tierline.Record):
                assert type(each) in (hint, *typing.get_args(hint))
                assert_has_its_declared_fields(each)


@pytest.mark.parametrize("line", CALLS)
def test_python_and_the_command_give_identical_json(line, command):
    result = CALLS[line]()
    assert result.render("json") == command(line + " --format json")
    assert result.to_dict() == json.loads(command(line + " --format json"))
    assert str(result) == command(line).rstrip()
    assert len(result.to_pandas()) > 1
    assert_has_its_declared_fields(result)


def test_a_probe_makes_the_local_device():
    probe = tierline.probe(quick=True, on="cpu")
    assert_has_its_declared_fields(probe)
    assert "bandwidth" in probe.plots()
    rate = tierline.explain("smollm2-135m", device="local").decode.peak_bytes_per_s.memory
    assert rate >= 0.99 * probe.tiers.memory.read_bytes_per_s > 0


def test_a_dict_a_path_and_a_config_are_one_model(config):
    class Config:
        def to_dict(self):
            return config

    Path("llama.json").write_text(json.dumps(config))
    results = [tierline.explain(model, device="l4") for model in (config, Path("llama.json"), Config())]
    assert results[0] == results[1] == results[2]
    # Two tables, and three layers of four squares, three wider matrices and two norms; and the last norm.
    assert results[0].capacity.weight_bytes == 2 * (2 * 32000 * 1024 + 3 * (16 * 1024**2 + 2 * 1024) + 1024)


def test_results_have_tables_pages_and_pickles():
    result = tierline.explain(LLAMA, device="h200")
    assert result.to_pandas().loc["decode", "bytes.memory"] == result.decode.bytes.memory
    assert "lm_head" in list(result.to_pandas("decode.by_operator")["name"])
    assert result._repr_html_().startswith("<iframe sandbox=")
    assert pickle.loads(pickle.dumps(result)).decode.floor_s == result.decode.floor_s
    result.save("page.html")
    assert Path("page.html").read_text() == result.render("html")


def test_mistakes_are_named():
    with pytest.raises(tierline.InputError, match="did you mean h200"):
        tierline.explain(LLAMA, device="h2000")
    with pytest.raises(TypeError, match="did you mean 'batch'"):
        tierline.explain(LLAMA, device="h200", bacth=2)
    with pytest.warns(tierline.TierlineWarning, match="131,072"):
        tierline.explain(LLAMA, device="h200", input="256k")


@pytest.mark.parametrize("name", ["explain", "fit", "sweep", "simulate", "train", "inspect", "reconcile", "probe"])
def test_the_stubs_have_every_flag(name):
    assert set(getattr(_flags, name.capitalize()).__annotations__) == set(_invocation.flags_of(name))


@pytest.mark.parametrize(
    "job",
    [
        lambda: tierline.simulate(LLAMA, device="h200", concurrency=64, requests=3_000_000, output=4096),
        lambda: tierline.sweep(LLAMA, device="h200", batch=range(1, 500), input=range(1, 1000)),
    ],
)
def test_other_threads_run_during_a_job_and_ctrl_c_ends_it(job):
    """The thread that sends the signal needs the GIL. Uninterrupted, each job takes ten seconds or more."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        job()
        time.sleep(5)
    assert caught.traceback[-1].name == "invoke"


def test_bash_completes_commands_flags_and_values(program):
    script = Path(sys.prefix, "share/bash-completion/completions/tierline")
    for line, expected in {"rec": "reconcile", "op gemm --dev": "--device", "fit --device h20": "h200"}.items():
        shell = (
            f'. "$0"; COMP_LINE="tierline {line}"; COMP_POINT=99; _tierline "$1"; printf "%s\\n" "${{COMPREPLY[@]}}"'
        )
        assert expected in subprocess.check_output(["bash", "-c", shell, script, program], text=True).split()
