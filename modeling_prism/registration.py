"""Makes the Auto classes know prisms, without making `import modeling_prism` wait for transformers."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def register_with_transformers() -> None:
    """Register now if transformers is loaded, and otherwise as soon as it is."""
    if sys.modules.get("transformers") is None:
        sys.meta_path.insert(0, _ImportWatcher())
    else:
        _register()


def _register() -> None:
    import transformers

    from .core.configuration_word_prism import PrismConfig
    from .model.models import PrismForSequenceClassification, PrismForTokenClassification, PrismModel
    from .model.tokenizer import PrismTokenizer

    transformers.AutoConfig.register(PrismConfig.model_type, PrismConfig, exist_ok=True)
    # Under `trust_remote_code`, AutoTokenizer prefers a folder's code to a class that is registered for the
    # configuration, but not to one that it finds by name. So it is registered for a configuration that no model has.
    PrismConfig.tokenizer_class = PrismTokenizer.__name__  # type: ignore[attr-defined]
    transformers.AutoTokenizer.register(type("UnusedPrismConfig", (PrismConfig,), {}), PrismTokenizer, exist_ok=True)
    transformers.AutoModel.register(PrismConfig, PrismModel, exist_ok=True)
    transformers.AutoModelForTokenClassification.register(PrismConfig, PrismForTokenClassification, exist_ok=True)
    transformers.AutoModelForSequenceClassification.register(PrismConfig, PrismForSequenceClassification, exist_ok=True)


class _ImportWatcher:
    """A one-shot import hook. If one of our modules is what imports transformers, it waits until that is whole."""

    def __init__(self) -> None:
        self._running = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "transformers" and not name.startswith((f"{__package__}.core.", f"{__package__}.model.")):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            self._running += 1
            try:
                execute(module)
            finally:
                self._running -= 1
            if not self._running and sys.modules.get("transformers") is not None and self in sys.meta_path:
                sys.meta_path.remove(self)
                _register()

        spec.loader.exec_module = execute_then_register  # type: ignore[method-assign]
        return spec
