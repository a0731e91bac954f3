# A control for Table 1: concat, whose input is 15 times as wide as the prism's, at a quarter of the preset's rate.
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: conll2003, data_dir: conll2003}
  - {task: sst2, data_dir: sst2}
facet_sets:
  All:
    - [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10, ./facets/w20, ./facets/far]
    - [./facets/left, ./facets/right, ./facets/deps]
    - spacy:en_core_web_lg
    - ./vectors/glove.6B.50d.top100k.txt.gz,name=glove
    - google-bert/bert-base-cased
    - FacebookAI/roberta-base
methods:
  - concat
  - {method: concat, name: slow concat, settings: {learning_rate: 5e-4}}
  - prism
seeds: [1, 2, 3]
words: [apple]
