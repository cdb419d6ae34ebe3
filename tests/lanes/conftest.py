import pytest

from support import ask


@pytest.fixture
def from_base(monkeypatch):
    """So lanes that go one after another still meet each other's work only as they merge."""
    monkeypatch.setenv("LANEMEM_LANES_START_FROM_BASE", "true")


@pytest.fixture
def mega(repository, tmp_path):
    def start(plan, command, *options, code=0, env=None):
        (tmp_path / "plan.toml").write_text(plan)
        env = {"OUT": str(tmp_path)} | (env or {})
        agent = ("--command", command) if command else ()
        return ask("mega", "--plan", tmp_path / "plan.toml", *agent, *options, code=code, env=env)

    return start
