"""`kernelscope.open` gives what the command line gives."""

import json
import os
import re
import shutil
import sys
import typing

import duckdb
import polars
import pytest
from conftest import BINARY, ROOT
from IPython.core.formatters import DisplayFormatter

RANGE = '-tock "</iframe>'


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ({}, []),
        ({"by": "site", "steps": None}, ["--by", "site"]),
        ({"steps": 5}, ["--steps", "5"]),
        ({"steps": (5, 9)}, ["--steps", "5..9"]),
        ({"steps": "steady"}, ["--steps", "steady"]),
        ({"range": RANGE}, [f"--range={RANGE}"]),
        ({"from_": "tick#3", "to": "1h"}, ["--from", "tick#3", "--to", "1h"]),
    ],
)
def test_reports_are_the_command_lines(kernelscope, execute, trace, keywords, options):
    def expected(format):
        return execute(BINARY, "report", trace, "--format", format, *options).stdout

    run = kernelscope.open(trace)
    assert run.report(**keywords) == json.loads(expected("json"))
    assert run.markdown(**keywords) == expected("markdown")
    assert run.page(**keywords).html == expected("html")


def test_source_text_is_added_only_on_request(kernelscope, trace):
    run = kernelscope.open(trace)
    assert "tock(queue" in run.markdown(embed_source=True)
    assert "tock(queue" not in run.markdown()


def test_the_choices_of_by_are_the_binarys(kernelscope, trace):
    with pytest.raises(kernelscope.Error, match="invalid value 'colour'") as refusal:
        kernelscope.open(trace).report(by="colour")
    choices = re.search(r"possible values: (.*)]$", str(refusal.value))[1].split(", ")
    assert choices == list(typing.get_args(kernelscope._reading.By))


def test_pandas_polars_and_duckdb_agree_with_the_report(kernelscope, trace):
    run = kernelscope.open(trace)
    rows = run.report(steps=(3, 12))["operations"]
    expected = {it["name"]: it["total_ns"] for it in rows if it["kind"] == "kernel"}
    assert sorted(expected) == ["tick", "tock"]

    events = run.events(steps=(3, 12))
    kernels = events.to_pandas().query("kind == 'kernel'")
    assert len(kernels) == 30
    assert kernels.groupby("name")["duration_ns"].sum().to_dict() == expected
    kernels = polars.from_arrow(events).filter(kind="kernel")
    assert dict(kernels.group_by("name").agg(polars.sum("duration_ns")).rows()) == expected
    query = "select name, sum(duration_ns) from events where kind = 'kernel' group by name"
    assert dict(duckdb.sql(query).fetchall()) == expected
    assert run.events(columns=["name", "site_line"]).column_names == ["name", "site_line"]


def test_the_documented_examples_run(kernelscope, trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trace, "run.kscope")
    reading = (ROOT / "docs/python.md").read_text().partition("## Reading a trace")[2]
    examples = re.findall(r"```python\n(.*?)```", reading, re.DOTALL)
    assert len(examples) == 3
    exec("".join(examples), {})  # noqa: S102


def test_any_path_is_read_from_any_folder(kernelscope, trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = os.fsdecode(b"--help \xff\n")
    shutil.copy(trace, odd)
    run = kernelscope.open(odd, ROOT / "crates/cli/tests/stored/v1-pipeline.kscope")
    monkeypatch.chdir("/")
    assert len(run.report()["recordings"]) == 2


def test_errors_say_what_is_wrong(kernelscope, trace, tmp_path, monkeypatch):
    monkeypatch.setenv("CLICOLOR_FORCE", "1")
    run = kernelscope.open(trace)
    for error, words, call in [
        (TypeError, "at least one trace", kernelscope.open),
        (TypeError, "not list", lambda: kernelscope.open([trace])),
        (FileNotFoundError, "none", lambda: kernelscope.open(trace, tmp_path / "none")),
        (kernelscope.Error, "test_reading.py", kernelscope.open(__file__).report),
        (kernelscope.Error, "^there is no step 99", lambda: run.events(steps=99)),
        (kernelscope.Error, "^invalid value '2'.* with its unit", lambda: run.report(to=2)),
        (kernelscope.Error, "cannot be used with", lambda: run.report(steps=2, range=RANGE)),
        (TypeError, "'step'; a window has from_", lambda: run.report(step=2)),
        (ValueError, "no column is named 'nmae'", lambda: run.events(columns=["nmae"])),
    ]:
        with pytest.raises(error, match=words):
            call()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        run.events()


def test_the_binarys_warnings_point_at_the_caller(kernelscope, trace):
    with pytest.warns(kernelscope.TraceWarning, match="^no process has a rank") as caught:
        kernelscope.open(trace).report(by="rank")
    assert [it.filename for it in caught] == [__file__]


def test_a_notebook_shows_the_page_in_a_sandbox(kernelscope, execute, trace, tmp_path):
    shown, _ = DisplayFormatter().format(kernelscope.open(trace))
    assert shown["text/plain"] == f"kernelscope.open({str(trace)!r})"
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<!doctype html><meta charset=utf-8>{shown['text/html']}", "utf-8")
    browsers = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    browser = os.environ.get("KERNELSCOPE_TEST_CHROMIUM") or next(filter(None, browsers))
    execute(shutil.which("node"), ROOT / "python/tests/notebook.mjs", browser, notebook, "tick")
