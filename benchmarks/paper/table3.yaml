# Table 3 of He et al. (2020): prisms of more and more facets, and each facet alone.
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: semcor, data_dir: semcor}
  - {task: conll2003, data_dir: conll2003}
facet_sets:
  W1-10: &narrow [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10]
  W1-Far: &wide [*narrow, ./facets/w20, ./facets/far]
  All windows: &windows [*wide, ./facets/left, ./facets/right, ./facets/deps]
  Off the shelf: &shelf  # in place of the paper's FGCL
    - spacy:en_core_web_lg
    - ./vectors/glove.6B.50d.top100k.txt.gz,name=glove
    - google-bert/bert-base-cased
    - FacebookAI/roberta-base
  All: [*windows, *shelf]
methods: [single, prism]
seeds: [1, 2, 3]
words: [apple]
