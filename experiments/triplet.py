"""The same as `fsl-jax train triplet`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "triplet", *sys.argv[1:]]))
