"""What 13 word facets cost in training and once collapsed, on one thread in one run.

Run: python benchmarks/many_facets.py --data DATA

Training: an epoch of the `paper` preset on every eighth training sentence of CoNLL-2003, through `prism train`'s
Trainer, beside a plain implementation of the same model. Predicting: the test sentences, with a collapsed prism of 13
facets, each with 10,000 words of its own, and of one. The facets are random, as their values do not change the time.
Rounds alternate, and the best counts.
"""

import os

from common import ONE_THREAD, arguments, matrix_rate, random_facet, save

os.environ |= ONE_THREAD

import tempfile
import time
from pathlib import Path

import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from modeling_prism import Facet, Predictor, PrismForTokenClassification, PrismTokenizer, read_dataset
from modeling_prism.training.arguments import training_arguments
from modeling_prism.training.presets import PRESETS
from modeling_prism.training.problems import TaggingProblem
from modeling_prism.training.trainer import PrismTrainer

FACETS = 13


class PlainTagger(nn.Module):
    """Equation 1 as a loop over the facets, under a packed LSTM."""

    def __init__(self, facets: list[Facet], labels: int) -> None:
        super().__init__()
        self.tables = [torch.from_numpy(facet.embed(facet.words)) for facet in facets]
        self.maps = nn.ModuleList(nn.Linear(300, 300) for _ in facets)
        self.alpha = nn.Parameter(torch.full((len(facets),), 1 / len(facets)))
        self.lstm = nn.LSTM(300, 256, num_layers=2, dropout=0.5, bidirectional=True)
        self.head = nn.Linear(512, labels)

    def forward(self, texts: list[Tensor]) -> Tensor:
        ids = pad_sequence(texts)
        parts = zip(self.alpha, self.maps, self.tables, strict=True)
        vectors = sum(alpha * project(table[ids]) for alpha, project, table in parts)
        packed = pack_padded_sequence(vectors, list(map(len, texts)), enforce_sorted=False)
        return self.head(pad_packed_sequence(self.lstm(packed)[0])[0])


def plain_epoch(facets: list[Facet], data: Dataset, labels: list[str]) -> float:
    rows, model = {word: row for row, word in enumerate(facets[0].words)}, PlainTagger(facets, len(labels))
    texts = [torch.tensor([rows[word] for word in words]) for words in data["tokens"]]
    tags = [torch.tensor(list(map(labels.index, own))) for own in data["tags"]]
    optimizer, started = torch.optim.Adam(model.parameters(), lr=1e-3), time.perf_counter()
    for batch in torch.randperm(len(texts)).split(16):
        gold = pad_sequence([tags[row] for row in batch], padding_value=-100)
        loss = nn.functional.cross_entropy(model([texts[row] for row in batch]).flatten(0, 1), gold.flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        with torch.no_grad():
            for matrix in (project.weight for project in model.maps):
                matrix.copy_(1.001 * matrix - 0.001 * matrix @ matrix.T @ matrix)
    return time.perf_counter() - started


def built(facets: list[Facet], labels: list[str], preset: str) -> tuple[PrismForTokenClassification, PrismTokenizer]:
    torch.manual_seed(0)
    tokenizer, config = PrismTokenizer.from_facets(facets), PRESETS[preset]("tagging").config
    return PrismForTokenClassification.from_facets(facets, tokenizer, id2label=labels, **config), tokenizer


def our_epoch(facets: list[Facet], data: Dataset, labels: list[str], folder: str) -> float:
    given = {"num_train_epochs": 1, "disable_tqdm": True}
    settings = training_arguments(given, PRESETS["paper"]("tagging"), output_dir=folder, examples=1, metrics=["f1"])
    model, tokenizer = built(facets, labels, "paper")
    trainer = PrismTrainer(
        model, tokenizer, settings, TaggingProblem(labels, []), train=data, validation=data.select([0])
    )
    started = time.perf_counter()
    trainer.train()
    return time.perf_counter() - started


def predicting(folder: Path, texts: list[str]) -> float:
    predictor, started = Predictor(folder, threads=1), time.perf_counter()
    predictor(texts)
    return time.perf_counter() - started


def main() -> None:
    args = arguments(__doc__).parse_args()
    train, test = (read_dataset(args.data / f"conll2003/eng.{part}.gz") for part in ("train", "testb"))
    words = list(dict.fromkeys(word for sentence in train["tokens"] for word in sentence))
    labels = sorted({tag for tags in train["tags"] for tag in tags})
    facets, data = [random_facet(number, words) for number in range(FACETS)], train.shard(8, 0, contiguous=False)
    texts = [" ".join(sentence) for sentence in test["tokens"]]
    listed = list(dict.fromkeys(words + [word for sentence in test["tokens"] for word in sentence]))
    larger = [random_facet(n, listed + [f"own{n}-{row}" for row in range(10_000)]) for n in range(FACETS)]
    with tempfile.TemporaryDirectory() as folder:
        epochs = [(plain_epoch(facets, data, labels), our_epoch(facets, data, labels, folder)) for _ in range(2)]
        for count in (1, FACETS):
            model, tokenizer = built(larger[:count], labels, "fast")
            model.classifier.bias.data[labels.index("O")] = 100  # so that both have as many entities to write out
            model.collapse().save_pretrained(Path(folder, str(count)))
            tokenizer.save_pretrained(Path(folder, str(count)))
        rounds = [[predicting(Path(folder, str(count)), texts) for count in (1, FACETS)] for _ in range(7)]
    (plain, ours), (one, many) = (map(min, zip(*each, strict=True)) for each in (epochs, rounds))
    trained, tagged = sum(map(len, data["tokens"])), sum(map(len, test["tokens"]))
    lstm = sum(weight.numel() for weight in PlainTagger([facets[0]], 1).lstm.parameters())
    operations = 6 * lstm + 4 * FACETS * 300**2  # for a word, forwards and backwards, if none were saved on repeats
    training = {
        "plain_words_per_second": round(trained / plain),
        "words_per_second": round(trained / ours),
        "ratio": round(plain / ours, 2),
        "effective_share_of_matrix_rate": round(trained / ours * operations / matrix_rate(), 2),
    }
    collapsed = {
        "one_facet_words_per_second": round(tagged / one),
        "words_per_second": round(tagged / many),
        "ratio": round(one / many, 2),
    }
    save("many_facets", {"training": training, "collapsed": collapsed})


if __name__ == "__main__":
    main()
