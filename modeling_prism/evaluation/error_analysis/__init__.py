"""The error report of `prism eval`. Each kind of task has a function from a `ScoredSplit` to `Findings`."""
