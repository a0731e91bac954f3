"""How a metric is named and shown, and which way it points."""

from typing import NamedTuple


class Measure(NamedTuple):
    """`in_percent` is false for an error in the units of the labels."""

    title: str
    in_percent: bool = True
    lower_is_better: bool = False

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def scaled(self, value: float) -> float:
        return 100 * value if self.in_percent else value

    def text(self, value: float, *, signed: bool = False) -> str:
        sign = "+" if signed else ""
        digits = ".2f" if self.in_percent else ".4g"
        return format(self.scaled(value), sign + digits)

    def merit(self, value: float) -> float:
        """Higher for a better score."""
        return -value if self.lower_is_better else value


_MEASURES = {
    "f1": Measure("span F1"),
    "token_f1": Measure("token F1"),
    "macro_f1": Measure("macro F1"),
    "micro_f1": Measure("micro F1"),
    "pearson": Measure("Pearson correlation"),
    "spearman": Measure("Spearman correlation"),
    "loss": Measure("loss", in_percent=False, lower_is_better=True),
    "mse": Measure("mean squared error", in_percent=False, lower_is_better=True),
}


def measure_of(metric: str) -> Measure:
    return _MEASURES.get(metric, Measure(metric))
