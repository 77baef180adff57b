"""The same as `fsl-jax train siamese`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "siamese", *sys.argv[1:]]))
