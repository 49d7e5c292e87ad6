"""Checks the files of deploy/ with their own tools, and their options with the binary."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml
from support.product import BINARY, ROOT, hyperspan, program

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/hyperspan"


def run(name, *arguments, **keywords):
    result = subprocess.run([program(name), *arguments], capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def render(tmp_path, values):
    (tmp_path / "values.json").write_text(json.dumps(values))
    run("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.json")
    text = run("helm", "template", "ner", CHART, "--values", tmp_path / "values.json")
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item}


def test_the_chart_gives_a_configuration_that_the_binary_takes(tmp_path):
    (tmp_path / "password").write_text("secret")
    properties = {"sasl.password": {"file": str(tmp_path / "password")}}
    kafka = {"stop_deadline_s": 50, "properties": properties}
    values = {"pipeline": {"kafka": kafka, "input": {"max_record_bytes": 20_000_000}}}
    items = render(tmp_path, values | {"secrets": ["kafka"]})
    assert items.keys() == {"ConfigMap", "Deployment"}
    text = items["ConfigMap"]["data"]["pipeline.toml"]
    (tmp_path / "pipeline.toml").write_text(text)
    hyperspan("annotate", "--config", tmp_path / "pipeline.toml")
    pod = items["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    port = container["ports"][0]["containerPort"]
    assert tomllib.loads(text)["telemetry"]["listen"] == f"0.0.0.0:{port}"
    assert pod["terminationGracePeriodSeconds"] > 50
    assert "/run/secrets/kafka" in [mount["mountPath"] for mount in container["volumeMounts"]]


@pytest.mark.parametrize(
    ("source", "topics"),
    [
        ({"topics": ["a", "b"]}, ["a", "b"]),
        ({"topics": "a, b"}, ["a", "b"]),
        ({"pattern": "a"}, [""]),
    ],
)
def test_keda_owns_the_replica_count_and_watches_every_input(tmp_path, source, topics):
    extras = {"keda": {"enabled": True, "authentication": "x"}, "metrics": {"podMonitor": True}}
    items = render(tmp_path, extras | {"pipeline": {"input": source}})
    assert "replicas" not in items["Deployment"]["spec"] and "PodMonitor" in items
    triggers = [trigger["metadata"] for trigger in items["ScaledObject"]["spec"]["triggers"]]
    assert [trigger["topic"] for trigger in triggers] == topics
    assert (triggers[0]["bootstrapServers"], triggers[0]["lagThreshold"]) == (
        "kafka:9092",
        "100000",
    )


def test_every_variable_is_an_option(tmp_path):
    (tmp_path / "kafka-password").write_text("secret")
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    text = text.replace("%d", str(tmp_path)).replace("$DEVICE", "cpu")
    found = re.findall(r"HYPERSPAN__(\w+)(?:=|: )(\S+)", text)
    assert len(found) >= 4
    hyperspan("annotate", options={name.replace("__", "."): value for name, value in found})


def test_the_dockerfile_and_the_compose_file():
    run("hadolint", DEPLOY / "docker/Dockerfile")
    run("docker-compose", "--file", DEPLOY / "docker/compose.yaml", "config", "--quiet")


def test_the_alerts_and_the_dashboard_are_valid_queries(tmp_path):
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"panel{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    run("promtool", "check", "rules", DEPLOY / "monitoring/alerts.yaml", tmp_path / "panels.yaml")


def test_the_systemd_unit(tmp_path):
    unit = (DEPLOY / "systemd/hyperspan.service").read_text()
    unit = re.sub(r"^#(\w+=)", r"\1", unit, flags=re.M).replace(
        "/usr/local/bin/hyperspan", str(BINARY)
    )
    (tmp_path / "hyperspan.service").write_text(unit)
    assert "hyperspan.service" not in run(
        "systemd-analyze", "verify", tmp_path / "hyperspan.service"
    )
