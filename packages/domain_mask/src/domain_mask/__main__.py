import sys

from domain_mask.cli import main

if __name__ == "__main__":
    sys.exit(main())
