"""How the native engine is compiled: once, anywhere, and into vector code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from numba.core.codegen import CPUCodeLibrary

from modeling_prism import Predictor
from modeling_prism.inference.native import kernels, network, simd

MODEL = Path(__file__).parents[1] / "stored/v1/crf"


def start_predicting(**env):
    command = [sys.executable, "-m", "modeling_prism", "predict", MODEL, MODEL / "config.json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | env)


def finish(process):
    printed, messages = process.communicate()
    assert process.returncode == 0, messages
    return printed, messages


def test_a_later_process_does_not_compile_again():
    Predictor(MODEL)
    assert finish(start_predicting())[1] == ""


@pytest.mark.integration
def test_many_workers_may_compile_at_once_and_say_so(tmp_path):
    expected, _ = finish(start_predicting())
    workers = [start_predicting(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(4)]
    answers, messages = zip(*map(finish, workers), strict=True)
    assert set(answers) == {expected} and max(message.count("Compiling") for message in messages) == 1
    assert finish(start_predicting(NUMBA_CACHE_DIR=str(tmp_path))) == (expected, "")


@pytest.mark.integration
def test_it_runs_where_nothing_can_be_written(tmp_path):
    """Files stand where the folders for the cache would be, which stops root too."""
    package = Path(simd.__file__).parents[2]
    for source in package.rglob("*.py"):
        copy = tmp_path / source.relative_to(package.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
        (copy.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    printed, messages = finish(start_predicting(PYTHONPATH=str(tmp_path), PYTHONSAFEPATH="1", **homes))
    assert printed == finish(start_predicting())[0] and "NUMBA_CACHE_DIR" in messages


def test_the_code_for_64_bit_arm_is_vector_code_and_gives_the_same_sums(monkeypatch):
    modules, finalize = [], CPUCodeLibrary._finalize_final_module

    def record(library):  # before this machine's code generator has changed it
        modules.append(str(library._final_module))
        finalize(library)

    monkeypatch.setattr(CPUCodeLibrary, "_finalize_final_module", record)
    monkeypatch.setattr(simd, "IS_X86", False)
    multiply, load, store, tanh = simd.tile_multiplier(rows=2, blocks=2), simd.load, simd.store, kernels._tanh

    @numba.njit(_nrt=False)
    def step(weights, inputs, outputs):
        multiply(weights, 0, inputs, 0, outputs)
        for part in range(4):
            place = (part // 2, part % 2 * simd.WIDTH)
            store(outputs, place, tanh(load(outputs, place) * 1e-9))

    rng = np.random.default_rng(0)
    weight, inputs = rng.normal(size=(32, 48)).astype(np.float32), rng.integers(-4000, 4000, (2, 48), dtype=np.int16)
    outputs = np.empty((2, 2 * simd.WIDTH), dtype=np.float32)
    step(network.Linear(weight).matrix[0], inputs, outputs)
    expected = np.tanh(inputs @ network.Rows.of(weight).values.T.astype(float) * 1e-9)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(cpu="generic", opt=3)
    # Counting references is all that has been fitted to this machine so far.
    module = llvm.parse_assembly(re.sub(r"call i8 @llvm\.x86\.atomic.*", "add i8 0, 0", modules[-1]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    for instruction in ("smlal", "fmla", "fdiv"):
        assert re.search(rf"\b{instruction}\s+v\d+\.4s", assembly), instruction
    assert not re.search(r"\b(fdiv|fmadd)\s+s\d+", assembly)
