# Figure 3 of He et al. (2020): how DME and the prism move the nine facets of one corpus.
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: semcor, data_dir: semcor}
facet_sets:
  All windows:
    - [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10, ./facets/w20, ./facets/far]
    - [./facets/left, ./facets/right, ./facets/deps]
methods: [dme, prism]
seeds: [1]
words: [apple]
settings: {facet_norm: null}  # not centred, as in the paper
