import subprocess
import sys
from pathlib import Path

import pytest


def test_each_layer_imports_only_what_it_may():
    pytest.importorskip("importlinter", reason="import-linter is not installed")
    lint = "import sys, importlinter.cli as cli; sys.exit(cli.lint_imports(no_cache=True))"
    done = subprocess.run(
        [sys.executable, "-c", lint], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
