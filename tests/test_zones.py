"""Time zones on a machine that has no data for them, such as a slim container."""

import pytest

from support import append, recalled, run

NO_SYSTEM_DATA = {"PYTHONTZPATH": ""}


@pytest.mark.parametrize("variable", ["LANEMEM_TIMEZONE", "TZ"])
def test_a_named_zone_needs_no_data_from_the_system(variable, home):
    append(home, {"text": "heron before", "at": "2026-03-01T14:30Z"})
    append(home, {"text": "heron after", "at": "2026-03-01T15:30Z"})
    env = NO_SYSTEM_DATA | {variable: "Asia/Tokyo"}
    assert recalled("heron", "--since", "2026-03-02", env=env) == ["heron after"]


def test_missing_data_is_told_from_a_misspelt_zone(tmp_path):
    command = ("recall", "heron", "--since", "2026-03-02")
    misspelt = NO_SYSTEM_DATA | {"LANEMEM_TIMEZONE": "Asia/Tokio"}
    assert "is unknown" in run(*command, env=misspelt, code=2).stderr
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/tzdata.py").write_text("raise ImportError")
    no_data = NO_SYSTEM_DATA | {"LANEMEM_TIMEZONE": "Asia/Tokyo", "PYTHONPATH": str(tmp_path / "hidden")}
    assert "pip install tzdata" in run(*command, env=no_data, code=1).stderr
