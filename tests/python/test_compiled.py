"""The cache of compiled code."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
from bayesd.numeric.compiled import kernel

@kernel
def doubled(number: int) -> int:
    return 2 * number

print(doubled(21))
"""


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_empty_file_in_the_cache_is_compiled_again(tmp_path, pattern):
    (tmp_path / "program.py").write_text(PROGRAM)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        return subprocess.run(
            [sys.executable, tmp_path / "program.py"], env=env, capture_output=True, check=True
        ).stdout

    assert run() == b"42\n"
    damaged = list((tmp_path / "cache").rglob(pattern))
    for path in damaged:
        path.write_bytes(b"")
    assert damaged
    assert run() == b"42\n"
