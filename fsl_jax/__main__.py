"""`python -m fsl_jax` is `fsl-jax`."""

from fsl_jax.cli.main import main

raise SystemExit(main())
