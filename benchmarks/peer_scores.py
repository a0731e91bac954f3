"""dslim/bert-base-NER and spaCy's en_core_web_sm on CoNLL-2003's test sentences, by the scorer that prisms get.

Run: python benchmarks/peer_scores.py --data DATA
"""

import json
from functools import partial

import spacy
from common import RESULTS, arguments, save
from peers import bert_ner
from spacy.tokens import Doc

from modeling_prism import read_dataset
from modeling_prism.evaluation.metrics import score
from modeling_prism.evaluation.scoring import labels_in

# spaCy's model was trained on OntoNotes. These are the nearest of CoNLL's types; dates, amounts and the like have none.
CONLL_TYPES = {"PERSON": "PER", "ORG": "ORG"} | dict.fromkeys(("GPE", "LOC", "FAC"), "LOC")
CONLL_TYPES |= dict.fromkeys(("NORP", "EVENT", "LANGUAGE", "PRODUCT", "WORK_OF_ART", "LAW"), "MISC")


def spacy_tags(texts: list[list[str]]) -> list[list[str]]:
    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return [
        [f"{word.ent_iob_}-{CONLL_TYPES[word.ent_type_]}" if word.ent_type_ in CONLL_TYPES else "O" for word in text]
        for text in nlp.pipe(Doc(nlp.vocab, words) for words in texts)
    ]


def main() -> None:
    args = arguments(__doc__).parse_args()
    test = read_dataset(args.data / "conll2003/eng.testb.gz")
    earlier = RESULTS / "peer_scores.json"
    scores = json.loads(earlier.read_text())["test_f1"] if earlier.exists() else {}
    loaders = {
        "bert-base-NER, int8 ONNX": partial(bert_ner, args.runs / "bert-int8.onnx"),
        "bert-base-NER, torch": partial(bert_ner, None),
        "spaCy's en_core_web_sm": lambda: spacy_tags,
    }
    for name, load in loaders.items():
        if name not in scores:
            predictions = load()(test["tokens"][:])
            scores[name] = score("tagging", sorted(labels_in(test)), predictions, test["tags"][:]).metrics["f1"]
            save("peer_scores", {"test_f1": scores})


if __name__ == "__main__":
    main()
