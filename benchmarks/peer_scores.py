"""dslim/bert-base-NER on CoNLL-2003's test sentences, by the scorer that prisms get.

Run: python benchmarks/peer_scores.py --data DATA
"""

import json

from common import RESULTS, arguments, save
from peers import bert_ner

from modeling_prism import read_dataset
from modeling_prism.evaluation.metrics import score
from modeling_prism.evaluation.scoring import labels_in


def main() -> None:
    args = arguments(__doc__).parse_args()
    test = read_dataset(args.data / "conll2003/eng.testb.gz")
    earlier = RESULTS / "peer_scores.json"
    scores = json.loads(earlier.read_text())["test_f1"] if earlier.exists() else {}
    for name, graph in (("bert-base-NER, int8 ONNX", args.runs / "bert-int8.onnx"), ("bert-base-NER, torch", None)):
        if name not in scores:
            predictions = bert_ner(graph)(test["tokens"][:])
            scores[name] = score("tagging", sorted(labels_in(test)), predictions, test["tags"][:]).metrics["f1"]
            save("peer_scores", {"test_f1": scores})


if __name__ == "__main__":
    main()
