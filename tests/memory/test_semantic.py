"""Recall by meaning, with a real small model."""

import shutil
from pathlib import Path

import pytest

from lanemem import LanememError, Memory
from lanemem.access.semantics import Semantics
from lanemem.config import Settings
from lanemem.files import Lock
from support import append, ask, drain, eventually, recalled, run, skip_without, sql, texts

CAR = "The automobile would not start this morning"
QUESTION = "car engine trouble"


@pytest.fixture(autouse=True)
def model(monkeypatch, home):
    monkeypatch.setenv("LANEMEM_RECALL_SEMANTIC", "true")
    try:
        Semantics(Settings()).load(download=True)
    except LanememError as error:
        skip_without(f"needs `pip install '.[semantic]'`, and to reach huggingface.co once: {error}")
    append(
        home, {"text": CAR, "lane": "garage"}, {"text": "Bread needs a warm oven"}, {"text": "Tides are high"}
    )
    drain(home)


def test_meaning_finds_what_words_do_not_and_pads_nothing():
    assert recalled(QUESTION) == []
    run("reindex")
    assert recalled(QUESTION) == recalled("automobile") == [CAR]
    assert recalled(QUESTION, env={"LANEMEM_RECALL_SEMANTIC": "false"}) == []


def test_the_runtime_keeps_no_record_of_its_use(tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    user = tmp_path / "user"
    user.mkdir()
    env = {"HOME": str(user), "XDG_CACHE_HOME": str(user), "HF_HUB_CACHE": HF_HUB_CACHE, "CI": ""}
    run("reindex", env=env)
    assert recalled(QUESTION, env=env) == [CAR]
    assert list(user.rglob("*onnxruntime*")) == []


def test_what_is_not_yet_embedded_is_found_and_an_open_client_sees_new_vectors():
    run("reindex")
    with Memory() as memory:
        memory.add("The kitten sleeps on the sofa")
        assert (len(memory.recall("kitten sofa")), memory.recall("cat napping")) == (1, [])
        for rebuild in (Semantics(Settings()).embed_some, lambda: run("reindex")):
            rebuild()
            assert texts(memory.recall("cat napping")) == ["The kitten sleeps on the sofa"]


def test_scope_and_visibility_apply_before_the_nearest_are_chosen(home):
    others = {"agent": "a", "visibility": "private", "kind": "diary"}
    append(home, *({"text": f"Trouble with the engine of car {n}", **others} for n in range(60)))
    run("reindex")
    assert texts(Memory().recall(QUESTION)) == [CAR]
    for narrowing in ({"lane": "garage"}, {"kind": "episode"}):
        assert texts(Memory(agent="a").recall(QUESTION, **narrowing)) == [CAR]


def test_the_worker_embeds_while_another_holds_the_drain_lock(home, start_worker):
    lock = Lock(str(home / "drain.lock"))
    lock.acquire()
    worker = start_worker()
    eventually(lambda: texts(Memory().recall(QUESTION)) == [CAR])
    lock.release()
    worker.terminate()
    assert worker.wait(10) == 0


def test_a_reindex_reuses_vectors_and_a_changed_model_does_not(home, tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    run("reindex")
    sql(home / "vectors.sqlite", "UPDATE vectors SET vector = zeroblob(768)")
    run("reindex")
    assert recalled(QUESTION) == []
    (tmp_path / "mine").mkdir()
    for file in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(
            hf_hub_download(Settings()["recall.model"], file, local_files_only=True),
            tmp_path / "mine" / Path(file).name,
        )
    monkeypatch.setenv("LANEMEM_RECALL_MODEL", str(tmp_path / "mine"))
    run("reindex")
    assert recalled(QUESTION) == [CAR]
    assert sql(home / "vectors.sqlite", "SELECT count(*) FROM vectors") == [(3,)]


def test_a_missing_model_falls_back_to_words_with_one_notice(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("LANEMEM_RECALL_MODEL", str(tmp_path / "gone"))
    with Memory() as memory:
        assert texts(memory.recall("automobile")) == texts(memory.recall("start")) == [CAR]
    assert capsys.readouterr().err.count("words alone") == 1
    assert "cannot be loaded" in run("reindex", code=1).stderr


def test_damaged_vectors_are_made_again(home):
    (home / "vectors.sqlite").write_bytes(b"garbage" * 1000)
    assert len(ask("recall", "automobile")["hits"]) == 1
    run("reindex")
    assert recalled(QUESTION) == [CAR]


def test_a_forgotten_memorys_vector_leaves_every_byte(home):
    run("reindex")
    before = {row[0] for row in sql(home / "vectors.sqlite", "SELECT vector FROM vectors")}
    run("forget", "--lane", "garage", "--yes")
    [gone] = before - {row[0] for row in sql(home / "vectors.sqlite", "SELECT vector FROM vectors")}
    assert not any(gone in path.read_bytes() for path in home.glob("vectors.*"))
    assert recalled(QUESTION) == [] and recalled("baking a loaf") == ["Bread needs a warm oven"]
