import asyncio

import pytest

from agent.sources.files.wakeups import InotifyWatcher
from tests.installation import append


@pytest.fixture
def watcher():
    watcher = InotifyWatcher()
    yield watcher
    asyncio.run(watcher.close())


def test_a_directory_with_two_paths_is_reported_under_both(watcher, tmp_path):
    """The kernel gives both the same watch. A link stands in for a second mount."""
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.symlink_to(first)
    watcher.watch([str(first), str(second)])
    append(first / "a.log", [b"line"])
    changes = watcher.drain()
    assert changes.written == {f"{first}/a.log", f"{second}/a.log"}
    assert changes.rearranged == {str(first), str(second)}


@pytest.mark.parametrize("is_moved", [True, False])
def test_a_directory_that_is_replaced_is_watched_anew(watcher, tmp_path, is_moved):
    logs = tmp_path / "logs"
    logs.mkdir()
    watcher.watch([str(logs)])
    if is_moved:
        logs.rename(tmp_path / "old")
    else:
        logs.rmdir()
    logs.mkdir()
    assert watcher.drain().rearranged == {str(logs)}
    assert watcher.watch([str(logs)])
    append(logs / "a.log", [b"line"])
    assert watcher.drain().written == {f"{logs}/a.log"}
