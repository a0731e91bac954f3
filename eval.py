"""The same as `prism eval`."""

import sys

from modeling_prism.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
