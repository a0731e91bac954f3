"""NumPy's matrix product for spaCy, whose own BLIS falls back to a slow kernel on processors that it does not know."""

from functools import cache
from typing import Any

from thinc.api import Model, NumpyOps
from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


class _OneThreadOps(NumpyOps):
    def gemm(self, *args: Any, **kwargs: Any) -> Any:
        with _thread_pools().limit(limits=1, user_api="blas"):  # there is a parsing process for each core
            return super().gemm(*args, **kwargs)


def multiply_with_numpy(pipeline: Any) -> None:
    for _, component in pipeline.pipeline:
        model = getattr(component, "model", None)
        if isinstance(model, Model):
            for layer in model.walk():
                if type(layer.ops) is NumpyOps:  # its subclasses have faster products of their own
                    layer.ops = _OneThreadOps(use_blis=False)
