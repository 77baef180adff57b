"""The same as `fsl-jax train feat`."""

import sys

from fsl_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", "feat", *sys.argv[1:]]))
