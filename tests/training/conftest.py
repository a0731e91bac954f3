import pytest
import tiny


@pytest.fixture
def tagging(tmp_path):
    """The keywords of a small tagging run."""
    tiny.word_facet().save(tmp_path / "words")
    tiny.piece_facet().save(tmp_path / "pieces")
    return {
        "train_file": tiny.write_conll(tmp_path / "train.conll", 96),
        "test_file": tiny.write_conll(tmp_path / "test.conll", 30, seed=1),
        "facets": [tmp_path / "words", tmp_path / "pieces"],
        "output_dir": tmp_path / "out",
        "num_train_epochs": 8,
        "learning_rate": 0.03,
        "per_device_train_batch_size": 8,
        "dropout": 0.1,
        "embedding_dim": 12,
        "hidden_size": 32,
    }
