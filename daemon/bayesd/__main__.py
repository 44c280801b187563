"""`python -m bayesd`."""

import os


def main() -> None:
    # The matrices are small, and BLAS threads would spin on the cores that the Kafka clients need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from bayesd.commands.cli import cli

    cli(prog_name="bayesd")


if __name__ == "__main__":
    main()
