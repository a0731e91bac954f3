"""The same as `prism train`."""

import sys

from modeling_prism.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
