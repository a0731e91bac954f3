"""Short runs on the real data sets and facets. benchmarks/ has the full ones."""

import pytest
import tiny
from transformers import pipeline

from modeling_prism import Predictor, read_dataset, train
from modeling_prism.evaluation.scoring import gold_labels, predict_dataset

pytestmark = pytest.mark.shared_data
THREE = ["spacy:en_core_web_lg", "google-bert/bert-base-cased", "FacebookAI/roberta-base"]


def test_a_conll_tagger_learns_in_one_epoch_and_exports_small(shared, tmp_path):
    data, model, small = shared / "data/conll2003", tmp_path / "ner", tmp_path / "small"
    files = {"train_file": data / "eng.train.gz", "validation_file": data / "eng.testa.gz"}
    metrics = train(**files, facets=THREE, output_dir=model, num_train_epochs=1)
    assert metrics["eval_f1"] > 0.86

    validation = read_dataset(files["validation_file"])
    texts = [" ".join(words) for words in validation["tokens"][:200]]
    piped = pipeline("token-classification", str(model), aggregation_strategy="simple")(texts, batch_size=16)
    spans = lambda entities: [(each["entity_group"], each["start"], each["end"]) for each in entities]  # noqa: E731
    assert [spans(result["entities"]) for result in Predictor(model)(texts)] == list(map(spans, piped))

    assert tiny.prism("export", model, "--format=onnx", "--dtype=int8", "--max-vocab=89000", "--output-dir", small) == 0
    assert sum(file.stat().st_size for file in small.rglob("*")) < 50e6
    exported = Predictor(small)
    scores = exported.task.score(predict_dataset(exported, validation), gold_labels(validation))
    assert scores.metrics["f1"] > metrics["eval_f1"] - 0.01


@pytest.mark.parametrize(
    ("train_file", "validation_file", "floor"),
    [
        ("sst2/sentiment-train.gz", "sst2/sentiment-dev.gz", 0.76),
        ("snli/snli_1.0_train.subset.jsonl.gz", "snli/snli_1.0_dev.jsonl.gz", 0.55),
    ],
)
def test_classifiers_learn_from_the_default_facets(shared, tmp_path, train_file, validation_file, floor):
    files = {"train_file": shared / "data" / train_file, "validation_file": shared / "data" / validation_file}
    assert train(**files, output_dir=tmp_path, max_steps=500)["eval_accuracy"] > floor
