"""The examples in the README, the guides and the docstrings run, and the reference lists every option."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import subcurve
from subcurve.cli import main

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
MODULES = [module.name for module in pkgutil.walk_packages(subcurve.__path__, "subcurve.")]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def python_blocks(page):
    """Each is padded so that a traceback gives the line in the page."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.parametrize("page", [ROOT / "README.md", *GUIDES], ids=lambda page: page.name)
def test_examples_run(page):
    blocks, names = python_blocks(page), {}
    if page in GUIDES:
        assert blocks[-1].splitlines()[-1].startswith("assert "), "A guide ends by checking its result."
    for block in blocks:
        exec(compile(block, str(page), "exec"), names)


def test_docstring_examples_run():
    results = {name: doctest.testmod(importlib.import_module(name), verbose=False) for name in MODULES}
    assert [name for name, result in results.items() if result.failed] == []
    assert sum(result.attempted for result in results.values()) > 0


@pytest.mark.parametrize("command", ["fit", "project", "compare", "demo"])
def test_reference_lists_every_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    pages = " ".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("command.md", "tables.md"))
    offered, documented = (set(re.findall(r"--[a-z][a-z-]+", text)) for text in (capsys.readouterr().out, pages))
    assert offered - documented == set()
