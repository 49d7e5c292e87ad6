"""Configuration, bundles, the runtime and the demo."""

import ctypes.util
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest
from confluent_kafka import Producer
from support.product import (
    BINARY,
    NESTED,
    ROOT,
    annotate,
    as_lines,
    environment,
    hyperspan,
    mentions,
    mixed_texts,
)

LEAST = {
    "kafka.brokers": "127.0.0.1:1",
    "kafka.group": "g",
    "input.topics": "in",
    "output.topic": "out",
}


def refusal(tmp_path, text, options=LEAST):
    (tmp_path / "pipeline.toml").write_text(text)
    return hyperspan("run", options=options, cwd=tmp_path, succeeds=False).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[kafka]\nbroker = 'a'",
            "unknown option `kafka.broker`; the nearest known one is `kafka.brokers`",
        ),
        ("[dead_letter]\ntopic = 'a'", "the nearest known one is `dead_letters`"),
        ("[kafka]\ndelivery = 'once'", "exactly-once"),
        ("[runtime]\nworkers = 0", "runtime.workers"),
        ("[runtime]\nworkers = -1", "runtime.workers"),
        ("[model]\ndevice = 'gpu'", "`gpu` is not a device"),
        ("[output]\nmin_score = 80", "80 is not between 0 and 1"),
        ("[output]\nfield = 'text'", "would replace the input field"),
        ("[input]\nstart = '2026-05-01T12:00'", "input.start"),
        ("[input]\npattern = 'o.*'", "topic out is both read and written"),
        ("[input]\npattern = 'a\\d'", "write [0-9]"),
        ("[kafka.consumer]\n'enable.auto.commit' = true", "`enable.auto.commit` must be false"),
        ("[kafka.consumer]\nauto.offset.reset = 'latest'", "`auto.offset.reset` must be earliest"),
        ("[kafka.producer]\n'topic.acks' = 1", "`topic.acks` must be all"),
        ("[kafka.producer]\n'enable.idempotence' = false", "must be true"),
        ("[kafka.properties]\n'isolation.level' = 'read_uncommitted'", "must be read_committed"),
        ("[kafka.properties]\n'transactional.id' = 'a'", "kafka.transactional_id_prefix"),
        (
            "[kafka.properties]\n'sasl.jaas.config' = 'Secret'",
            "use sasl.username and sasl.password",
        ),
        ("[kafka.properties]\n'sasl.pasword' = 'Secret'", "no property `sasl.pasword`"),
        ("[kafka.properties]\n'security.protocol' = 'Secret'", "security.protocol"),
        ("[kafka.properties]\n'sasl.password' = 'Secret", "line 2"),
        ("[kafka]\nproperties = 'Secret'", "kafka.properties"),
    ],
)
def test_a_bad_option_is_explained_without_secrets(tmp_path, text, expected):
    error = refusal(tmp_path, text)
    assert expected in error and "Secret" not in error


def test_the_environment_is_checked_too(tmp_path):
    assert "HYPERSPAN__KAFKA__BROKERS" in refusal(tmp_path, "", options={})
    assert "`kafka.group`" in refusal(tmp_path, "", LEAST | {"kafka.grup": "g"})
    safe = "[kafka.producer]\n'enable.idempotence' = true"
    assert "must be true" in refusal(
        tmp_path, safe, LEAST | {"kafka.producer.enable.idempotence": "false"}
    )


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    file = tmp_path / "pipeline.toml"
    text = (ROOT / "pipeline.toml").read_text().replace("[output]", "[output]\n\nfield = 'a'")
    file.write_bytes(text.replace("\n", "\r\n").rstrip().encode("utf-8-sig"))
    for arguments, options, field in [
        ([], {}, "a"),
        ([], {"output.field": "b"}, "b"),
        (["--output-field", "c"], {"output.field": "b"}, "c"),
    ]:
        assert list(annotate([{"text": ""}], "--config", file, *arguments, options=options)[0]) == [
            "text",
            field,
        ]


def test_check_names_brokers_that_do_not_answer():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = hyperspan(
            "check", options=LEAST | {"kafka.brokers": address}, succeeds=False
        ).stderr
    assert f"cannot connect to {address}" in error and "refused" in error


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda manifest: manifest.update(graph_sha256="0" * 64), "does not match the checksum"),
        (lambda manifest: manifest.update(format_version=99, later=1), "upgrade Hyperspan"),
        (lambda manifest: manifest["settings"]["labels"].reverse(), "known answer"),
        (lambda manifest: manifest["settings"]["features"]["templates"].reverse(), "known answer"),
        (lambda manifest: manifest["settings"]["labels"].pop(), "shapes"),
        (lambda manifest: manifest["known_answers"].clear(), "no known answers"),
    ],
)
def test_a_damaged_bundle_is_refused_before_any_record(tmp_path, damage, expected):
    bundle = shutil.copytree(ROOT / "models/genia-fast", tmp_path / "bundle")
    assert annotate([{"text": NESTED}], "--model", bundle) == annotate([{"text": NESTED}])
    manifest = json.loads((bundle / "manifest.json").read_text())
    damage(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    result = hyperspan("annotate", "--model", bundle, stdin='{"text": ""}', succeeds=False)
    assert expected in result.stderr and not result.stdout


def test_the_first_run_gets_the_runtime_and_a_configured_one_needs_no_python(tmp_path, monkeypatch):
    monkeypatch.delenv("HYPERSPAN__RUNTIME__LIBRARY", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "first run" not in hyperspan("annotate", "--model", "absent", succeeds=False).stderr
    assert "first run: getting onnxruntime" in hyperspan("annotate").stderr
    assert hyperspan("annotate").stderr == ""
    [library] = tmp_path.glob("hyperspan/*/libonnxruntime.so.*")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", "")
    assert "runtime.library" in hyperspan("annotate", succeeds=False).stderr
    assert mentions(annotate([{"text": NESTED}], options={"runtime.library": library})[0])
    wrong = hyperspan(
        "annotate", options={"runtime.library": ROOT / "pipeline.toml"}, succeeds=False
    )
    assert "cannot load ONNX Runtime" in wrong.stderr


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has CUDA")
def test_cuda_never_falls_back_to_the_cpu():
    result = hyperspan("annotate", "--device", "cuda", stdin='{"text": ""}', succeeds=False)
    assert "cannot use cuda:0" in result.stderr and not result.stdout


def test_compare_passes_on_the_same_model_and_fails_on_another(tmp_path):
    (tmp_path / "text.txt").write_text(NESTED)
    same = hyperspan("compare", tmp_path / "text.txt").stdout.decode()
    assert same.count("words a second") == 2 and "\n0 of " in same
    other = hyperspan("compare", tmp_path / "text.txt", "--reference", "news-fast", succeeds=False)
    assert "--max-differing" in other.stderr


@pytest.mark.skipif(not ctypes.util.find_library("cuda"), reason="this machine has no CUDA")
def test_cuda_finds_what_the_cpu_finds(tmp_path):
    (tmp_path / "text.jsonl").write_text(as_lines({"text": text} for text in mixed_texts(5000)))
    hyperspan("compare", "--device", "cuda", tmp_path / "text.jsonl")


def test_an_unpacked_release_needs_no_python_and_no_cache(tmp_path):
    subprocess.run(["make", "dist"], cwd=ROOT, check=True, capture_output=True)
    archive = max(BINARY.parents[1].glob("dist/*-cpu-*.tar.gz"), key=os.path.getmtime)
    subprocess.run(["tar", "-xf", archive, "--strip-components=1"], cwd=tmp_path, check=True)

    def installed(*arguments):
        nothing = {"PATH": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
        command, record = [tmp_path / "bin/hyperspan", *arguments], as_lines([{"text": NESTED}])
        return subprocess.check_output(command, input=record, env=nothing, cwd=tmp_path, text=True)

    assert "protein" in installed("demo")
    assert "genia-accurate@" in installed(
        "annotate", "--model", "share/hyperspan/models/genia-accurate"
    )
    assert "librdkafka" in (tmp_path / "share/hyperspan/THIRD-PARTY-LICENCES.txt").read_text()


def test_evaluate_scores_what_annotate_finds(tmp_path):
    [output] = annotate([{"tokens": NESTED.split()}])
    *kept, _ = (
        {key: m[key] for key in ("char_start", "char_end", "label")} for m in mentions(output)
    )
    gold = {
        "tokens": NESTED.split(),
        "mentions": [*kept, {"start": 0, "end": 1, "label": "other"}] * 2,
    }
    (tmp_path / "gold.jsonl").write_text(as_lines([gold]))
    result = hyperspan(
        "evaluate", "--json", tmp_path / "gold.jsonl", options={"output.min_score": 1}
    )
    report = json.loads(result.stdout)
    assert [report["overall"][key] for key in ("gold", "predicted", "correct")] == [
        len(kept) + 1
    ] * 2 + [len(kept)]
    assert (
        report["with_overlaps"] == report["overall"] and report["by_label"]["other"]["recall"] == 0
    )
    assert (
        f"{report['overall']['f1']:.2f}"
        in hyperspan("evaluate", tmp_path / "gold.jsonl").stdout.decode()
    )


def test_the_demo_can_stay_for_other_clients():
    command = [BINARY, "demo", "--stay"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as demo:
        try:
            line = next(line for line in demo.stdout if "The broker stays at" in line)
            producer = Producer({"bootstrap.servers": line.split()[4]})
            producer.produce("sentences", as_lines([{"text": NESTED}]))
            assert producer.flush(60) == 0
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0


def test_the_demo_shows_nested_mentions_whatever_the_environment_says():
    options = LEAST | {"schema_registry.url": "http://127.0.0.1:1"}
    lines = hyperspan("demo", options=options).stdout.decode().splitlines()
    at = next(n for n, line in enumerate(lines) if line.startswith("The Bank of England"))
    assert lines[at + 1].startswith(f"    └{'─' * 13}┘ ORG")
    assert lines[at + 2].startswith(f"{' ' * 12}└{'─' * 5}┘ LOC")
    at = lines.index("Two NF-κB binding sites lie upstream of the TNF-α promoter.")
    assert lines[at + 1].startswith(f"    └{'─' * 17}┘ DNA") and lines[at + 2].startswith(
        "    └───┘ protein"
    )
