"""Every file is replaced whole or not at all."""

import resource
import subprocess
import sys

import pytest

from tests.support.generated import FEATURES, events
from tests.support.offline import bayesd


def with_room_for(size, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(
        [sys.executable, "-m", "bayesd", *arguments], preexec_fn=limit, capture_output=True, text=True
    )


@pytest.mark.parametrize("option", ["--save", "--html"])
@pytest.mark.parametrize("before", [b"the last backup", None])
def test_a_full_disk_leaves_what_was_there(folder, option, before):
    target = folder.write("out", before) if before else folder.path / "out"
    arguments = "evaluate", "-c", folder.config(features=FEATURES), folder.events(events(12)), option
    bayesd(*arguments, folder.path / "warm")
    files, result = set(folder.path.iterdir()), with_room_for(2000, *arguments, target)
    assert result.returncode == 1 and f"can't write {target}" in result.stderr
    assert set(folder.path.iterdir()) == files and (not before or target.read_bytes() == before)


def test_a_full_temporary_folder_is_named(folder):
    result = with_room_for(2000, "evaluate", "-c", folder.config(features=FEATURES), folder.events(events(500)))
    assert result.returncode == 1 and "TMPDIR" in result.stderr and "Traceback" not in result.stderr


def test_a_link_and_the_mode_are_kept(folder):
    target = folder.write("private", b"old")
    target.chmod(0o600)
    (folder.path / "link").symlink_to(target)
    folder.evaluate(events(12), "--save", folder.path / "link", features=FEATURES)
    assert target.read_bytes().startswith(b"bayesd model") and target.stat().st_mode & 0o777 == 0o600
