# Table 2 of He et al. (2020): the prism's projections, on the nine facets of one corpus.
# Paths start at --data-dir. README.md says what that folder holds.
tasks:
  - {task: semcor, data_dir: semcor}
  - {task: conll2003, data_dir: conll2003}
facet_sets:
  All windows:
    - [./facets/w1, ./facets/w2, ./facets/w5, ./facets/w10, ./facets/w20, ./facets/far]
    - [./facets/left, ./facets/right, ./facets/deps]
methods:
  - average
  - {method: prism, projection: none}
  - {method: prism, projection: unconstrained}
  - {method: prism, projection: orthogonal, name: "prism (the paper's beta)", settings: {beta: 0.001}}
  - {method: prism, projection: orthogonal, name: "prism (kept orthogonal)", settings: {beta: 0.5}}
seeds: [1, 2, 3]
words: [apple]
