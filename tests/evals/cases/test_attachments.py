import base64
import os
from pathlib import Path

import pytest

from assay.core.errors import InputError
from tests.support.endpoint import verdicts

DOCUMENTS = Path(__file__).parents[3] / "configs/insurance/documents"
IMAGE, PDF = ((DOCUMENTS / f"wasser.{ending}").read_bytes() for ending in ("png", "pdf"))
ANY = {"any": {"type": "regex", "value": "."}}


def files_in(call):
    parts = [
        part for message in call.body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    urls = [part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data") for part in parts]
    return [base64.b64decode(url.partition(",")[2]) for url in urls if url]


def with_files(project, endpoint, system, cell="files/a.png; files/b.pdf", **config):
    project.write("data/files/a.png", IMAGE)
    project.write("data/files/b.pdf", PDF)
    project.write("data/cases.csv", f'id,input,attachments\nc,Read it,"{cell}"\n')
    project.eval("data/cases.csv", systems={"s": system}, checks=ANY, **config)
    endpoint.reply = lambda call: verdicts(call.schema, True) if call.schema else "Seen"


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_they_reach_the_model_and_the_judge_and_are_stored_once(project, endpoint, workers):
    judge = endpoint.model(criteria={"true": "Is it true to the image?"}, calibration={"required": False})
    with_files(project, endpoint, endpoint.model(tools=[{"name": "f"}]), judge=judge, repeats=2)
    first = project.run(workers=workers)
    assert [files_in(call) for call in endpoint.calls] == [[IMAGE, PDF]] * 4
    assert "base64" not in first.answers["messages"][0]
    project.write("data/files/a.png", IMAGE + b"\0")
    second = project.run()
    assert first.summary.set.version != second.summary.set.version
    assert len(os.listdir(f"{project.store}/attachments")) == 3
    project.cli("report", second.run_id, "--output", "r.html", code=0)
    assert base64.b64encode(IMAGE + b"\0").decode() in (project.folder / "r.html").read_text()
    project.cli("purge", first.run_id, "--yes", code=0)
    (one, _) = Path(project.store, "attachments").iterdir()
    project.cli("verify", code=0)
    one.write_bytes(b"other")
    assert one.name in project.cli("verify", code=1).out
    project.cli("purge", second.run_id, "--yes", code=0)
    assert not os.listdir(f"{project.store}/attachments")


def test_an_app_gets_copies_and_a_service_the_bytes(project, endpoint):
    project.write(
        "app.py",
        "import os\n"
        "def f(input, variables):\n"
        "    a, b = variables['attachments']\n"
        "    size = len(open(a, 'rb').read())\n"
        "    os.remove(a)\n"
        "    return f'{size} {os.path.basename(b)}'",
    )
    with_files(project, endpoint, {"python": "app.py:f"}, repeats=2)
    result = project.run()
    assert set(result.answers["output"]) == {f"{len(IMAGE)} b.pdf"} and not result.stored.plan.used("systems/s")
    project.change(systems={"s": {"http": {"url": endpoint.root, "body": {"files": "{{ attachments }}"}}}})
    endpoint.reply = lambda call: {"output": "Seen"}
    project.run()
    assert [base64.b64decode(each["data"]) for each in endpoint.calls[0].body["files"]] == [IMAGE, PDF]
    project.change(systems={"s": {"http": {"url": endpoint.root, "body": {"q": "{{ input }}"}}}})
    with pytest.raises(InputError, match="which its body doesn't send"):
        project.run()


@pytest.mark.parametrize(("model", "is_sent"), [("openai/gpt-4o-mini", True), ("ollama/llama3", None)])
def test_through_litellm_an_image_is_sent_or_the_answer_is_missing(project, endpoint, model, is_sent):
    with_files(project, endpoint, {"model": model, "api_key": "k", "params": {"api_base": endpoint.url}}, "files/a.png")
    endpoint.reply = (
        (lambda call: "Seen") if is_sent else (lambda call: {"response": "Seen", "done": True, "done_reason": "stop"})
    )
    (status,) = project.run().answers["status"]
    assert (status == "ok") == (base64.b64encode(IMAGE).decode()[:200] in str(endpoint.calls[-1:]))
    assert status == "ok" or not is_sent


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("files/none.png", "there is no file"),
        ("cases.csv", "no PNG, JPEG"),
        ("files/huge.png", "over the limit of 20 MB"),
        ("../../outside.png", "outside the project"),
        ("files/link.png", "outside the project"),
        (str(DOCUMENTS / "wasser.png"), "outside the project"),
        ("https://example.com/a.png", "is not fetched"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_before_any_call(project, endpoint, cell, message):
    with_files(project, endpoint, endpoint.model(), cell)
    project.write("data/files/huge.png", IMAGE + bytes(21 * 2**20))
    (project.folder / "data/files/link.png").symlink_to(DOCUMENTS / "wasser.png")
    with pytest.raises(InputError, match=f"cases.csv, row 2: attachments: .*{message}"):
        project.run()
    assert not endpoint.calls
