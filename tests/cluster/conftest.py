"""The examples, as fixtures."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """Runs a script of examples/ once for each set of options, and returns the folder it wrote."""

    @functools.cache
    def write(script, *options):
        folder = tmp_path_factory.mktemp(script)
        command = [sys.executable, EXAMPLES / f"{script}.py", folder, *map(str, options)]
        subprocess.run(command, check=True, timeout=300)
        return folder

    return write
