# Table 1 of He et al. (2020): the ways to combine all facets, on the six tasks.
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: semcor, data_dir: semcor}
  - {task: wsj, data_dir: wsj}
  - {task: brown, data_dir: brown}
  - {task: conll2003, data_dir: conll2003}
  - {task: snli, data_dir: snli}
  - {task: sst2, data_dir: sst2}
facet_sets:
  All:
    - [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10, ./facets/w20, ./facets/far]
    - [./facets/left, ./facets/right, ./facets/deps]
    - spacy:en_core_web_lg
    - ./vectors/glove.6B.50d.top100k.txt.gz,name=glove
    - google-bert/bert-base-cased
    - FacebookAI/roberta-base
methods: [average, concat, dme, prism]
seeds: [1, 2, 3]
words: [apple]
