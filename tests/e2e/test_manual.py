"""The manual and the JSON Schema stay true to the product."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from agent.cli.main import tailrace
from agent.config.json_schema import json_schema
from agent.config.kafka import KafkaConfig
from agent.config.load import load_config
from agent.config.schema import Config, StreamConfig
from agent.daemon.checks import failing_examples
from agent.daemon.plan import Plan

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXAMPLES = [
    pytest.param(block, id=f"{path.stem}-{number}")
    for path, text in PAGES.items()
    if path.name != "extending.md"  # it has a test of its own
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL))
]


def completed(fragment):
    """A whole configuration around an example that shows only some keys."""
    sinks = {
        "events": {"type": "kafka", "brokers": "127.0.0.1:1", "topic": "logs"},
        "search": {"type": "elasticsearch", "servers": "http://127.0.0.1:1"},
    }
    stream = {"paths": "/var/log/app.log", "sinks": "events"}
    if fragment.keys() <= set(StreamConfig.__struct_fields__) - {"sinks"}:
        if "kubernetes" in fragment:
            stream["paths"] = fragment["kubernetes"].get("root", "/var/log/pods") + "/*/*.log"
        fragment = {"streams": {"app": stream | fragment}}
    elif fragment.keys() <= set(KafkaConfig.__struct_fields__):
        fragment = {"sinks": {"events": sinks["events"] | fragment}}
    sinks |= fragment.get("sinks", {})
    return {"streams": {"app": stream | {"sinks": list(sinks)}}} | fragment | {"sinks": sinks}


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_configuration_example_compiles_and_fits_the_schema(example, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "value")
    data = completed(yaml.safe_load(example))
    jsonschema.validate(data, json_schema())
    for stream in data["streams"].values():
        if "schema" in stream:
            stream["schema"] = str(tmp_path / "schema.json")
            Path(stream["schema"]).write_text('{"columnHeaders": "a,b", "columnHeaderDelimiter": ","}')
    (tmp_path / "example.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    assert list(failing_examples(Plan(load_config(str(tmp_path / "example.yaml"))))) == []


def test_the_schema_file_is_current_and_catches_a_misspelt_key():
    assert json.loads((ROOT / "etc" / "tailrace.schema.json").read_text()) == json_schema(), (
        "run `make schema`"
    )
    config = yaml.safe_load((ROOT / "etc" / "tailrace.yaml").read_text())
    jsonschema.validate(config, json_schema())
    with pytest.raises(jsonschema.ValidationError, match="exlude"):
        jsonschema.validate(
            completed({"streams": {"app": {"paths": "x", "sinks": "y", "exlude": "z"}}}), json_schema()
        )


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", text):
            page = (path.parent / target).resolve() if target else path
            assert page.exists(), f"{path.name}: {target}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(page, ""), re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
        assert path.name == "README.md" or f"(docs/{path.name})" in PAGES[ROOT / "README.md"]


def test_every_command_and_key_is_in_the_manual():
    commands, keys = (PAGES[ROOT / "docs" / f"{name}.md"] for name in ("commands", "configuration"))
    assert [name for name in tailrace.commands if not re.search(rf"[` ]{name}\b", commands)] == []
    assert [
        key for key in Config.__struct_fields__ + StreamConfig.__struct_fields__ if f"`{key}`" not in keys
    ] == []
