"""The same as `fsl-jax train prototypical`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "prototypical", *sys.argv[1:]]))
