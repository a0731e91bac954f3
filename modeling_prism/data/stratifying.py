"""Drawing rows so that every label has its share of them, rarest first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

# A label with fewer examples than this needs them all for training.
_FEWEST_TO_SPARE_ONE = 4
# Labels too rare for a share get one example each, until the draw is this many times the size that was wanted.
_MOST_OVERDRAWN = 1.5


class _Draw:
    """The rows drawn so far, and how many examples of each label they hold."""

    def __init__(self, labels: list[set[str]]) -> None:
        self.labels = labels
        self.totals = Counter(chain.from_iterable(labels))
        self.drawn: Counter[str] = Counter()
        self.rows: set[int] = set()

    def take(self, group: list[int]) -> None:
        """Draw a group, unless that would leave one of its labels without an example."""
        if group[0] in self.rows:
            return
        counts = Counter(label for row in group for label in self.labels[row])
        if all(self.drawn[label] + number < self.totals[label] for label, number in counts.items()):
            self.drawn.update(counts)
            self.rows.update(group)

    def fill(self, groups: Iterable[list[int]], label: str, quota: int, most_rows: float) -> None:
        for group in groups:
            if self.drawn[label] >= quota or len(self.rows) >= most_rows:
                return
            self.take(group)


def draw_rows(groups: list[list[int]], labels: list[set[str]], wanted: int) -> set[int]:
    """About `wanted` rows, in whole groups. `groups` are in random order, and `labels` has each row's labels."""
    draw = _Draw(labels)
    small = [group for group in groups if len(group) <= wanted]
    groups_with: defaultdict[str, list[list[int]]] = defaultdict(list)
    for group in small:
        for label in {label for row in group for label in labels[row]}:
            groups_with[label].append(group)

    rarest_first = sorted(draw.totals, key=lambda label: (draw.totals[label], label))
    for label in rarest_first:
        share = draw.totals[label] * wanted // len(labels)
        draw.fill(groups_with[label], label, share, wanted)
    for label in reversed(rarest_first):
        if draw.totals[label] >= _FEWEST_TO_SPARE_ONE:
            draw.fill(groups_with[label], label, 1, _MOST_OVERDRAWN * wanted)
    for group in small:
        if len(draw.rows) < wanted:
            draw.take(group)
    for group in groups:  # an input that is repeated very often is the last resort
        if not draw.rows:
            draw.take(group)
    return draw.rows
