"""The same as `fsl-jax train relation`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "relation", *sys.argv[1:]]))
