"""Two processes on loopback, started by torchrun and by accelerate."""

import json
import socket

import pytest
import tiny
import torch

SCRIPT = """
import os, sys, torch
from modeling_prism.cli import main
from transformers import TrainerCallback

def keep(self, *_, model, **__):  # before the best checkpoint is loaded, which would hide a difference
    torch.save(dict(model.named_parameters()), f"rank-{os.environ['RANK']}.pt")

TrainerCallback.on_epoch_end = keep
sys.exit(main(sys.argv[1:]))
"""
LAUNCHERS = {
    "torchrun": "torch.distributed.run --nproc_per_node=2 --master_addr=127.0.0.1 --master_port={}",
    "accelerate": "accelerate.commands.launch --multi_gpu --num_processes=2 --main_process_port={}",
}


@pytest.mark.parametrize(("launcher", "metric"), [("torchrun", "f1"), ("accelerate", "f1"), ("torchrun", "macro_f1")])
def test_two_processes_train_one_model(tagging, tmp_path, launcher, metric):
    if metric == "macro_f1":  # a classifier, whose ridge regression each process fits for itself
        tagging |= dict.fromkeys(["train_file", "test_file"], tiny.write_csv(tmp_path / "texts.csv"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        launch = LAUNCHERS[launcher].format(free.getsockname()[1]).split()
    (tmp_path / "script.py").write_text(SCRIPT)
    flags = tiny.flags(tagging | {"per_device_train_batch_size": 4, "crf": launcher == "accelerate"})
    printed = tiny.python("-m", *launch, "script.py", "train", *flags, env={"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path)
    metrics = json.loads(printed)  # fails if both processes print
    assert metrics == json.loads((tagging["output_dir"] / "all_results.json").read_text())
    assert metrics[f"test_{metric}"] > 0.9
    assert not [entry for entry in tagging["output_dir"].iterdir() if entry.is_dir()]
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
