"""`python -m subcurve` is the `subcurve` command."""

from subcurve.cli import as_process

if __name__ == "__main__":
    raise SystemExit(as_process())
