"""The same as `fsl-jax train maml`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "maml", *sys.argv[1:]]))
