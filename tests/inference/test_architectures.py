"""The core on other processors, under QEMU, against this one."""

import platform
import runpy
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.integration, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 host")]

ROOT = Path(__file__).parents[2]
CORE = ROOT / "modeling_prism/inference/native/c"


def build(compiler, program):
    hook = runpy.run_path(ROOT / "scripts/build_hook.py")
    sources = sorted(CORE.glob("*.c"))
    flags = [*hook["GCC_FLAGS"], *hook["WARNINGS"], "-Werror", "-static", f"-I{CORE}"]
    check = Path(__file__).with_name("kernel_check.c")
    subprocess.run([compiler, *flags, check, *sources, "-lm", "-o", program], check=True)
    return program


def hashes(*command):
    return dict(line.split() for line in subprocess.check_output(command, text=True).splitlines())


def test_all_kernels_give_the_same_integers(tmp_path):
    own_program = build("gcc", tmp_path / "x86")
    here = hashes(own_program)
    arm = hashes("qemu-aarch64", build("aarch64-linux-gnu-gcc", tmp_path / "arm"))
    without_avx = hashes("qemu-x86_64", "-cpu", "Nehalem", own_program)
    assert list(arm) == ["neon", "plain"] and list(without_avx) == ["plain"]
    assert len({*here.values(), *arm.values(), *without_avx.values()}) == 1
