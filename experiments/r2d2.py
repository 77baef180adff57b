"""The same as `fsl-jax train r2d2`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "r2d2", *sys.argv[1:]]))
