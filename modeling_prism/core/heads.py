"""Moved."""

from .layers import COSINE_GAIN
from .layers import DAMPING
from .layers import HASH_RANGE
from .layers import MAP_GAIN
from .layers import SMALLEST_DIVISOR
from .layers import Mentions
from .layers import Similarity
from .layers import Crf
