"""`python -m subcurve` is the `subcurve` command."""

from subcurve.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
