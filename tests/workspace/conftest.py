import pytest


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


@pytest.fixture
def memory_folder(home, tmp_path):
    (tmp_path / "memory").mkdir()
    return tmp_path / "memory"
