"""`python -m modeling_prism` is the `prism` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
