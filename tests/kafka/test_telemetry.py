import json
import re
import subprocess

import pytest
from support.pipeline import DELIVERIES, keyed_records
from support.product import NESTED, ROOT, hyperspan, mentions, program, wait_for
from support.registry import HTTP
from support.servers import http_server

LISTEN = {"telemetry.listen": "127.0.0.1:0"}


def address_of(instance):
    instance.wait_for_log("serving metrics")
    return "http://" + re.search(r"address=(\S+)", instance.log)[1]


def scrape(address):
    lines = HTTP.get(f"{address}/metrics").text.splitlines()
    pairs = (line.removeprefix("hyperspan_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


def status(address, path):
    return HTTP.get(f"{address}/{path}").status_code


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_metrics_count_what_was_written(pipeline, cluster, delivery):
    stage = pipeline(1, LISTEN | {"kafka.delivery": delivery})
    stage.write([json.dumps({"text": NESTED})] * 3 + ['{"text": "a b"}', "{", {"key": "gone"}])
    address = address_of(stage.start())
    stage.wait_until_done()
    lag = f'lag_records{{partition="0",topic="{stage.input}"}}'
    wait_for(lambda: scrape(address).get(lag) == 0, "the lag")
    found = scrape(address)
    outputs = [json.loads(m.value()) for m in cluster.read(stage.output) if m.value()]
    labels = [mention["label"] for output in outputs for mention in mentions(output)]
    expected = {
        'records_total{outcome="annotated"}': 4,
        'records_total{outcome="tombstone"}': 1,
        'records_total{outcome="dead-letter"}': 1,
        'rejections_total{reason="invalid-json"}': 1,
        'rejections_total{reason="too-large"}': 0,
        'mentions_total{label="DNA"}': labels.count("DNA"),
        "words_total": 3 * len(re.findall(r"\w+|\S", NESTED)) + 2,
        'rebalances_total{event="assigned"}': 1,
    }
    assert {name: found[name] for name in expected} == expected and "DNA" in labels
    assert (found['transactions_total{outcome="succeeded"}'] > 0) == (delivery == "exactly-once")
    assert found['step_seconds_total{step="model"}'] > 0 and found["batch_words_count"] > 0
    assert any('model="genia-fast@' in name and 'device="cpu"' in name for name in found)


def test_metrics_pass_promtool_and_are_all_that_the_docs_and_deploy_name(pipeline):
    stage = pipeline(1, LISTEN)
    stage.write(keyed_records(10))
    address = address_of(stage.start())
    wait_for(lambda: any(name.startswith("lag_") for name in scrape(address)), "the lag")
    stage.wait_until_done()
    text = HTTP.get(f"{address}/metrics").text
    families = set(re.findall(r"# TYPE (\w+)", text))
    assert all(name.startswith("hyperspan_") for name in families)
    operations = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"^\| `(hyperspan_\w+)`", operations, re.M)) == families
    files = [path for path in (ROOT / "deploy").rglob("*") if path.is_file()]
    queries = "".join(path.read_text() for path in files).replace('\\"', '"')
    selectors = re.findall(r"(hyperspan_\w+)(?:\{([^}]*)\})?", queries)
    assert selectors
    for name, matchers in selectors:
        series = "".join(re.findall(rf"^{name}[{{ ].*", text, re.M))
        own = [m for m in re.findall(r'\w+="[^"]*"', matchers) if not m.startswith("job")]
        assert series and all(matcher in series for matcher in own), (name, matchers)
    subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), check=True)


def test_a_stage_that_cannot_move_is_unhealthy_and_shows_its_lag(pipeline):
    with http_server(lambda *_: (503, "away")) as registry:
        options = {"schema_registry.url": registry, "telemetry.unhealthy_after_s": 3}
        stage = pipeline(1, LISTEN | options)
        address = address_of(stage.start())
        wait_for(lambda: status(address, "readyz") == 200, "readiness")
        wait_for(lambda: status(address, "healthz") == 200, "health")
        stage.write([b"\0\0\0\0\1"] * 7)
        wait_for(lambda: status(address, "healthz") == 503, "the stall")
        found = scrape(address)
    assert found[f'lag_records{{partition="0",topic="{stage.input}"}}'] == 7
    assert found["stalled_seconds"] >= 3


def test_a_stage_without_brokers_is_not_ready(pipeline):
    instance = pipeline(1, LISTEN | {"kafka.brokers": "127.0.0.1:1"}).start()
    instance.wait_for_log("still trying")
    assert status(address_of(instance), "readyz") == 503


def test_a_partition_that_moves_takes_its_lag_along(pipeline):
    stage = pipeline(2, LISTEN)

    def owned(address):
        return {name for name in scrape(address) if name.startswith("lag_")}

    first = address_of(stage.start())
    wait_for(lambda: len(owned(first)) == 2, "both partitions")
    second = address_of(stage.start())
    wait_for(lambda: owned(second), "a partition")
    assert len(owned(first)) == 1 and not owned(first) & owned(second)


def test_a_port_in_use_is_an_error(pipeline):
    with http_server(lambda *_: None) as taken:
        options = pipeline().options | {"telemetry.listen": taken.removeprefix("http://")}
        assert "telemetry.listen" in hyperspan("run", options=options, succeeds=False).stderr


def test_json_logs_include_the_last_error(pipeline):
    stage = pipeline(1, {"telemetry.log_format": "json", "dead_letters.flood_limit_records": 1})
    stage.write(["{", "{"])
    lines = [json.loads(line) for line in stage.run_to_end(succeeds=False).splitlines()]
    assert {"INFO", "WARN"} < {line["level"] for line in lines}
    assert "flood" in lines[-1]["message"]


def test_trace_context_reaches_outputs_and_dead_letters(pipeline, cluster):
    stage = pipeline()
    trace = {"traceparent": b"00-" + b"a" * 32 + b"-" + b"b" * 16 + b"-01", "tracestate": b"k=v"}
    stage.write({"value": value, "headers": trace} for value in ('{"text": ""}', "{"))
    stage.run_to_end()
    [output], [letter] = cluster.read(stage.output), cluster.read(stage.dead)
    assert trace.items() <= dict(output.headers()).items() & dict(letter.headers()).items()
