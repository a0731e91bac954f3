"""Moved."""

from .configuration_word_prism import PrismConfig
from .configuration_word_prism import label_names
from .configuration_word_prism import SETTINGS
