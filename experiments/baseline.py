"""The same as `fsl-jax train baseline`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "baseline", *sys.argv[1:]]))
