# One prism with the model and the training schedule of He et al. (2020).
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: conll2003, data_dir: conll2003}
facet_sets:
  All:
    - [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10, ./facets/w20, ./facets/far]
    - [./facets/left, ./facets/right, ./facets/deps]
    - spacy:en_core_web_lg
    - ./vectors/glove.6B.50d.top100k.txt.gz,name=glove
    - google-bert/bert-base-cased
    - FacebookAI/roberta-base
methods: [prism]
seeds: [1]
words: [apple]
settings: {preset: paper}
