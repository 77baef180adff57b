"""The same as `fsl-jax train matching`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "matching", *sys.argv[1:]]))
