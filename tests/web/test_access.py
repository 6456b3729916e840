"""Who gets in, what they may do, and what stays hidden from all."""

import json
from pathlib import Path

import pytest

from assay.web.server import ROUTES, STATIC
from tests.evals.cases.test_attachments import IMAGE
from tests.support.app import Served
from tests.support.judging import judged_cases, judged_eval


def stored(project):
    return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}


def walk(client, place, **headers):
    return {r.path: client.ask(r.path, place, {} if r.method == "POST" else None, **headers)[0] for r in ROUTES}


def test_every_route_needs_a_link_and_a_looker_writes_nothing(project, endpoint):
    judged_eval(project, endpoint, calibration={"required": False})
    place = {"run": project.run().run_id, "eval": "eval"}
    assert "assay invite" in project.cli("ui", "--host", "0.0.0.0", code=2).err
    with Served(project) as alone:
        own_link = alone.url.replace(str(alone.port), "PORT")
    app = Served(project)
    app.command = ("ui", "--url", app.origin)
    look, label = app.invite("Ola"), app.invite("Kim", "--label")
    assert not any(look.rpartition("/")[2].encode() in content for content in stored(project).values())
    with app:
        stranger, ola, kim = app.client(), app.client(look), app.client(label)
        assert "join" not in app.url and stranger.ask(own_link.partition("PORT")[2])[0] == 403
        assert [stranger.ask(path)[0] for path in STATIC] == [200] * len(STATIC)
        assert {*walk(stranger, place).values(), stranger.ask("/other")[0], stranger.ask("/join/guess")[0]} == {403}
        assert set(walk(stranger, place, Cookie=f"assay-{app.port}=guess").values()) == {403}
        assert {*walk(kim, place, Host="other.test").values(), kim.ask("/", Host="other.test")[0]} == {403}

        before, statuses = stored(project), walk(ola, place)
        assert {path for path, status in statuses.items() if status == 403} == {
            r.path for r in ROUTES if r.needs == "label"
        }
        assert all(route.needs == "label" for route in ROUTES if route.method == "POST")
        for origin in ("http://other.test", "null", None):
            assert {kim.ask(r.path, place, {}, Origin=origin)[0] for r in ROUTES if r.method == "POST"} == {403}
        assert stored(project) == before and 500 not in statuses.values()

        item = kim.get("review", run=place["run"])["items"][0]
        assert "because" not in json.dumps(item) and "served_model" not in json.dumps(item)
        assert [kim.label(place, by, item, said) for by, said in (("Ola", True), ("Kim", "yes"), ("Kim", True))] == [
            400,
            400,
            200,
        ]
        assert project.table("labels").select("by", "sampling").rows() == [("Kim", "random")]
        project.cli("invite", "kim", "--revoke", code=0)
        assert set(walk(kim, place).values()) == {403} and ola.get("me")["name"] == "Ola"


@pytest.mark.slow
def test_no_route_gives_the_text_of_a_holdout_case(project, endpoint):
    project.write("a.png", IMAGE)
    held = {"id": "held", "input": "HELD one BAD", "expected": "HELD", "attachments": "a.png", "split": "holdout"}
    moved = {"id": "moved", "input": "HELD two BAD"}
    judged_eval(project, endpoint, [*judged_cases(3), held, moved], calibration={"required": False})
    project.change(systems={"app": endpoint.model(), "new": endpoint.model(prompt="So: {{ input }}")})
    old = project.run(holdout=True).run_id
    project.write("cases.jsonl", [*judged_cases(3), held, moved | {"split": "holdout"}])
    new = project.run(holdout=True).run_id
    project.write(
        "log.jsonl",
        [
            {"id": "r1", "input": "held, one: bad", "output": "HELD"},
            {
                "id": "r2",
                "messages": [{"role": role, "content": "HELD one BAD"} for role in ("system", "user", "assistant")],
            },
            {"input": "x", "output": "y"},
        ],
    )
    project.cli("ingest", "eval.yaml", "log.jsonl", "--sample", 0)
    assert "--reveal" in project.cli("show", "eval.yaml", "r2", code=2).err
    assert "holdout" in project.cli("feedback", "promote", "eval.yaml", "r2", "--expected", "x", code=2).err
    sha256 = next(Path(project.store, "attachments").iterdir()).name
    scopes = [
        {"run": old},
        {"run": new},
        {"a": f"{old}:app", "b": f"{new}:new"},
        {"of": "logs"},
        {"of": "disagreements"},
    ]
    with Served(project) as app:
        client, replies = app.client(app.url), []
        for scope in scopes:
            for case in ("held", "moved"):
                place = scope | {"eval": "eval", "case": case, "at": "0,1,2,3,4", "request": "r1", "sha256": sha256}
                replies += [client.ask(route.path, place | {"q": "two"}) for route in ROUTES if route.method == "GET"]
        assert client.get("search", run=old, q="two") == [] != client.get("search", run=old, q="TEXT 1")
    assert "text 1" in str(replies) and 500 not in dict(replies)
    assert not [text for _, text in replies if "HELD" in text or "one: bad" in text or "PNG" in text]
