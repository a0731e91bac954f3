import pytest
import tiny
from tiny_teachers import SENTENCES, bert

from modeling_prism.distillation.teachers import FineTunedTeacher


@pytest.fixture
def lesson(tmp_path):
    """The keywords of a small tagging run with a teacher that knows every name."""
    (tmp_path / "raw.txt").write_text("".join(" ".join(words) + "\n\n" for words, _ in SENTENCES))
    return {
        "train_file": tiny.write_conll(tmp_path / "train.conll", 96),
        "test_file": tiny.write_conll(tmp_path / "test.conll", 30, seed=1),
        "teacher": bert(tmp_path / "teacher", ["O", "I-per", "I-loc"]),
        "unlabeled_file": tmp_path / "raw.txt",
        "facets": [tiny.word_facet(), tiny.piece_facet()],
        "output_dir": tmp_path / "out",
        "num_train_epochs": 4,
        "learning_rate": 0.03,
        "per_device_train_batch_size": 8,
        "dropout": 0.1,
        "embedding_dim": 12,
        "hidden_size": 32,
    }


@pytest.fixture(autouse=True)
def quick_fitting(monkeypatch):
    """An encoder of random weights needs higher rates than a pretrained one, and fewer steps for so small a task."""
    monkeypatch.setattr(FineTunedTeacher, "encoder_rate", 1e-2)
    monkeypatch.setattr(FineTunedTeacher, "head_rate", 2e-2)
    monkeypatch.setattr(FineTunedTeacher, "max_cpu_steps", 60)
