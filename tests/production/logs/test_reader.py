import gzip
import json

import polars as pl
import pytest

from assay.core.errors import StoreError
from assay.production.evidence.verification import verify_store
from assay.production.logs import reader as intake
from assay.store.lease import LeaseTaken
from assay.store.objects import Objects
from assay.store.store import Store


def asked(*inputs, **more):
    return [{"input": text, "output": "fine", **more} for text in inputs]


def append(path, text):
    path.write_text(path.read_text() + text)


def test_each_request_counts_once_as_a_log_grows_and_rotates(shop):
    log = shop.write("logs/app.jsonl", asked("a", "a", "b"))
    assert [shop.read("logs").ingested for _ in range(2)] == [3, 0]
    append(log, '{"input": "a", "output": "fine"}\n{"input": "c", "out')
    half = shop.read("logs")
    assert (half.ingested, half.set_aside) == (1, 1)
    append(log, 'put": "fine"}\n')
    rotated = log.rename(log.with_name("app.jsonl.1"))
    shop.write("logs/app.jsonl", asked("a", "d"))
    assert shop.read("logs").ingested == 3
    shop.write("logs/app.jsonl.2.gz", gzip.compress(rotated.read_bytes()))
    rotated.unlink()
    assert shop.read("logs/app*").ingested == 0
    assert sorted(shop.table("traffic")["input"]) == list("aaaabcd")


def test_exports_that_overlap_are_told_apart_by_id_or_time(shop):
    by_id = [{"id": n, "input": "same", "output": "x"} for n in range(4)]
    by_time = [{"time": f"2026-03-01T10:00:0{n}Z", "input": "same", "output": "x"} for n in range(4)]
    shop.write("one.jsonl", by_id[:3] + by_time[:3] + by_id[:1])
    shop.write("two.jsonl", [*by_time[1:], by_id[2] | {"escalated": True}, by_id[3]])
    pl.DataFrame(by_id).write_parquet(shop.folder / "three.parquet")
    summary = shop.read("one.jsonl", "two.jsonl", "three.parquet")
    assert (summary.ingested, summary.feedback) == (8, 1)


def test_a_csv_row_that_was_read_half_written_counts_once(shop):
    log = shop.write("log.csv", "input,output\na,fine\nb,fi")
    shop.read("log.csv")
    append(log, "ne\nb,fine\n")
    shop.read("log.csv")
    assert sorted(shop.table("traffic")["input"]) == ["a", "b", "b"]


def test_bad_rows_are_set_aside_masked_and_read_once_mended(shop):
    lines = [
        json.dumps(asked("first")[0]),
        '{"input": "mail j\\u00f8rgen@example.dk\\n010190-1234", oops}',
        json.dumps({"output": "call +45 20123456"}),
        json.dumps(asked("late", at="2999-01-01")[0]),
        json.dumps(asked("dear", cost="x" * 50 + " anna.berg@example.dk")[0]),
        json.dumps({"input": "unanswered"}),
        json.dumps(asked("last")[0]),
    ]
    shop.write("log.jsonl", "\n".join(lines) + "\n")
    sheet = 'Export\r\nQuestion;Answer\r\nblå;ok\r\n"open;x\r\nnext;ok\r\na;b;c\r\n"two\r\nlines";ok\r\n'
    shop.write("log.csv", sheet.encode("cp1252"))
    shop.write("other.csv", "foo,bar\n1,2\n")
    summary = shop.read("log.*", "other.csv")
    assert sorted(shop.table("traffic")["input"]) == ["blå", "first", "last", "next", "two\nlines"]
    aside = shop.table("set_aside").sort("place")
    assert list(aside["place"]) == ["log.csv, row 4", "log.csv, row 6", *(f"log.jsonl, line {n}" for n in range(2, 7))]
    causes = ["quote", "more cells", "not valid JSON", "no input", "future", "cost", "neither an output"]
    assert all(cause in reason for cause, reason in zip(causes, aside["reason"], strict=True))
    assert not any(part in aside.write_csv() for part in ("rgen", "010190", "20123456", "anna"))
    assert summary.exit_code == 3 and "--field input=COLUMN" in summary.unread[0]
    lines[1] = json.dumps(asked("mended")[0])
    shop.write("log.jsonl", "\n".join(lines) + "\n")
    again = shop.read("log.jsonl")
    assert (again.ingested, again.set_aside) == (1, 0)
    assert shop.read("other.csv", input="foo", output="bar").ingested == 1


@pytest.mark.slow
def test_a_crash_at_any_write_loses_and_repeats_nothing(shop, monkeypatch):
    monkeypatch.setattr(intake, "BATCH_ROWS", 2)
    shop.write("log.jsonl", asked("a", "a", "a", feedback="override"))
    write = Objects.write
    for survived in range(3, 19):
        shop.store, writes = str(shop.folder / f"store-{survived}"), iter(range(survived))

        def failing(self, key, data, writes=writes, **options):
            if "/lease/" not in key and next(writes, None) is None:
                raise StoreError("gone")
            return write(self, key, data, **options)

        with monkeypatch.context() as patched, pytest.raises(StoreError):
            patched.setattr(Objects, "write", failing)
            shop.read("log.jsonl")
        shop.read("log.jsonl")
        assert (shop.table("traffic").height, shop.table("feedback").height) == (3, 3)
        assert survived % 4 or not verify_store(Store(shop.store)).problems


def test_a_second_ingest_is_turned_away_also_on_s3(shop, bucket):
    shop.store = f"{bucket}/store"
    for day in ("01", "02"):
        Objects(bucket).write(f"logs/{day}/app.csv", f"input,output\nday {day},fine\n".encode())
    first = shop.intake(f"{bucket}/logs")
    with first.reading(), pytest.raises(LeaseTaken):
        shop.read(f"{bucket}/logs")
    assert [shop.read(f"{bucket}/{logs}").ingested for logs in ("logs/01/app.csv", "logs/*/*.csv", "logs")] == [1, 1, 0]
