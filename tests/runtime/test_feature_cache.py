import errno
import os
from types import SimpleNamespace

import pytest
import torch

from aqt.runtime import feature_cache
from aqt.runtime.feature_cache import FeatureCache

FEATURES = torch.arange(250, dtype=torch.float32)  # With its header, a file of under 1,100 bytes.


@pytest.fixture(autouse=True)
def small_reserve(monkeypatch):
    monkeypatch.setattr(feature_cache, "RESERVED_BYTES", 10_000)


def is_computed(cache, key):
    calls = []
    assert cache.get(key, lambda: calls.append(key) or FEATURES).equal(FEATURES)
    return bool(calls)


def test_a_cut_file_is_computed_again(tmp_path):
    cache = FeatureCache(tmp_path, 1e6)
    assert [is_computed(cache, "a"), is_computed(cache, "a")] == [True, False]
    os.truncate(next(tmp_path.iterdir()), 500)
    assert [is_computed(cache, "a"), is_computed(cache, "a")] == [True, False]


def test_only_the_oldest_features_of_earlier_runs_make_room(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for key in "abc":
        is_computed(FeatureCache(tmp_path, 3300), key)
    for age, path in enumerate(sorted(tmp_path.iterdir(), reverse=True)):
        os.utime(path, (1000 - age, 1000 - age))
    cache = FeatureCache(tmp_path, 3300)
    assert [is_computed(cache, key) for key in "ad"] == [False, True]
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c", "d", "notes"]
    assert [is_computed(cache, key) for key in "efadef"] == [True, True, False, False, False, True]


def test_it_leaves_room_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10_500))
    assert is_computed(FeatureCache(tmp_path, 1e6), "a") and not any(tmp_path.iterdir())


def test_a_failed_write_leaves_nothing_and_warns_once(tmp_path, monkeypatch, caplog):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    cache = FeatureCache(tmp_path, 1e6)
    assert is_computed(cache, "a") and is_computed(cache, "a") and not any(tmp_path.iterdir())
    assert caplog.text.count("No space left") == 1
