"""Each kind of network learns a tiny set by heart, is exported, and is served by the binary."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import tokenizers
import torch
import transformers
from hyperspan_train.corpora.genia import read_release
from hyperspan_train.recipe import Recipe, TrainerError
from support.product import BINARY, ROOT, annotate, as_lines, hyperspan, mentions, wait_for

PLACES = ["England", "New South Wales", "Peru", "Ghana", "Sri Lanka", "Norway"]
SMALL = "table_rows = 2048\nword_size = 24\nspan_size = 24\n"
EAGER = "epochs = 12\nbatch_padded_words = 40\nlearning_rate = 0.02\n"
EAGER += "input_dropout = 0.1\nword_dropout = 0.1\n"


def gold():
    for place in PLACES:
        end = len(place.split())
        for before in ("Today the", "We asked the", "So"):
            start = len(before.split())
            spans = [(start, start + 2 + end, "ORG"), (start + 2, start + 2 + end, "LOC")]
            yield f"{before} Bank of {place} again .", spans
        yield f"{place} is far away .", [(0, end, "LOC")]
    yield "Nobody came .", []


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "gold.jsonl"
    keys = ("start", "end", "label")
    records = (
        {"tokens": text.split(), "mentions": [dict(zip(keys, s, strict=True)) for s in spans]}
        for text, spans in gold()
    )
    path.write_text(as_lines(records) * 3)
    return path


def command(folder, corpus, model="", training=EAGER, more=""):
    folder.mkdir(exist_ok=True)
    data = f"[data]\ntrain = '{corpus}'\ndev = '{corpus}'\n"
    (folder / "recipe.toml").write_text(
        f"name = 'tiny'\n{data}[model]\n{SMALL}{model}\n[training]\n{training}\n{more}"
    )
    program = Path(sys.executable).with_name("hyperspan-train")
    return [
        program,
        folder / "recipe.toml",
        "--output",
        folder,
        "--hyperspan",
        BINARY,
        "--threads",
        "1",
        "--device",
        "cpu",
    ]


def train(*arguments, succeeds=True, **keywords):
    result = subprocess.run(
        command(*arguments, **keywords), capture_output=True, text=True, timeout=900
    )
    assert (result.returncode == 0) == succeeds, result.stderr
    return result.stderr


def served_f1(folder, corpus):
    return json.loads(hyperspan("evaluate", "--json", "--model", folder / "bundle", corpus).stdout)[
        "overall"
    ]["f1"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("trained")
    train(folder, corpus)
    return folder


def test_the_default_network_overfits_and_is_served(trained, corpus):
    assert served_f1(trained, corpus) == 100
    [output] = annotate([{"text": "So Bank of Peru again."}], "--model", trained / "bundle")
    assert [(m["text"], m["label"]) for m in mentions(output)] == [
        ("Bank of Peru", "ORG"),
        ("Peru", "LOC"),
    ]
    assert os.fsencode(ROOT) not in (trained / "bundle/model.onnx").read_bytes()


def test_an_interrupted_run_resumes_to_the_same_bundle(trained, corpus, tmp_path):
    with subprocess.Popen(command(tmp_path, corpus), stderr=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "checkpoint.pt").exists, "a checkpoint")
        process.send_signal(signal.SIGKILL)
    assert "resuming after epoch" in train(tmp_path, corpus)
    assert (tmp_path / "bundle/model.onnx").read_bytes() == (
        trained / "bundle/model.onnx"
    ).read_bytes()
    assert "--restart" in train(tmp_path, corpus, training="seed = 2", succeeds=False)


@pytest.mark.parametrize(
    "model",
    [
        "lstm_size = 0\nmax_mention_words = 'none'\ngate_threshold = 0",
        "spans = 'lstm'\ncharacter_lstm_size = 8\nmax_mention_words = 6",
        "decoder = 'independent'",
    ],
)
def test_other_networks_overfit_and_are_served(corpus, tmp_path, model):
    train(tmp_path, corpus, model)
    assert served_f1(tmp_path, corpus) == 100


def test_mentions_out_of_reach_are_reported(corpus, tmp_path):
    log = train(tmp_path, corpus, "max_mention_words = 4", "epochs = 1")
    assert (
        "train: the model cannot reach 9 of 126 mentions" in log
        and "longer than max_mention_words" in log
    )


def random_encoder(folder, kind):
    """A tiny encoder in Hugging Face's layout, with one product large enough to be quantised."""
    texts, size = [text for text, _ in gold()], {"hidden_size": 64, "intermediate_size": 1600}
    size |= {"num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 400}
    torch.manual_seed(0)
    if kind == "wordpiece":
        tokenizer = tokenizers.BertWordPieceTokenizer()
        tokenizer.train_from_iterator(texts, vocab_size=70, show_progress=False)
        model = transformers.BertModel(transformers.BertConfig(**size))
    else:
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        tokenizer.train_from_iterator(
            texts, vocab_size=290, special_tokens=specials, show_progress=False
        )
        model = transformers.RobertaModel(
            transformers.RobertaConfig(**size, max_position_embeddings=514)
        )
    model.save_pretrained(folder)
    tokenizer.save_model(str(folder))


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
def test_a_pretrained_encoder_is_served_in_8_bits_and_in_windows(corpus, tmp_path, kind):
    random_encoder(tmp_path / "encoder", kind)
    train(tmp_path, corpus, "pretrained = 'encoder'\npretrained_size = 16")
    assert served_f1(tmp_path, corpus) == 100
    assert b"MatMulIntegerToFloat" in (tmp_path / "bundle/model.onnx").read_bytes()
    pieces = json.loads((tmp_path / "bundle/manifest.json").read_text())["settings"]["pieces"]
    assert pieces["leading_space"] == (kind == "bpe")
    awkward = ["[SEP]", "</s>", "\u200b", "zq" * 5000, "😀", *["qzqzqzqzqzqzqz"] * 200]
    [output] = annotate(
        [{"tokens": [*awkward, ".", *["We", "asked", "the", "Bank", "of", "Peru", "again", "."]]}],
        "--model",
        tmp_path / "bundle",
    )
    assert "Bank of Peru" in [m["text"] for m in mentions(output)]


def test_one_checkpoint_is_exported_in_fp32_and_fp16(corpus, tmp_path):
    random_encoder(tmp_path / "encoder", "wordpiece")
    model = "pretrained = 'encoder'\npretrained_size = 16\npretrained_layers = 1\n"
    train(tmp_path, corpus, model + "pretrained_precision = 'fp32'")
    full = (tmp_path / "bundle").rename(tmp_path / "full")
    assert "resuming" in train(tmp_path, corpus, model + "pretrained_precision = 'fp16'")
    weights = onnx.load(tmp_path / "bundle/model.onnx").graph.initializer
    assert {w.data_type for w in weights if 1600 in w.dims} == {onnx.TensorProto.FLOAT16}
    hyperspan("compare", corpus, "--model", tmp_path / "bundle", "--reference", full)


def test_a_run_can_start_from_another(trained, corpus, tmp_path):
    idle = f"epochs = 1\nlearning_rate = 1e-9\nstart_from = '{trained}/checkpoint.pt'"
    train(tmp_path, corpus, training=idle)
    assert served_f1(tmp_path, corpus) == 100
    other = train(tmp_path / "other", corpus, "lstm_size = 8", training=idle, succeeds=False)
    assert "the same [model]" in other


def test_a_student_learns_from_teachers_alone(trained, corpus, tmp_path):
    twin = shutil.copytree(trained / "bundle", tmp_path / "twin")
    (tmp_path / "text.txt").write_text(
        "".join(f"{text[:-1]}{end}\n" for text, _ in gold() for end in ("!", "?", ", ."))
    )
    teachers = f"[distillation]\nteachers = ['{trained}/bundle', '{twin}']\n"
    teachers += "text = ['*.txt']\ngold_repeats = 0"
    train(tmp_path, corpus, more=teachers)
    assert served_f1(tmp_path, corpus) > 95
    other = train(
        tmp_path / "other",
        corpus,
        "max_mention_words = 6",
        more=teachers.replace("*", "../*"),
        succeeds=False,
    )
    assert "has max_mention_words 16, but the student has 6" in other


def test_recipes_load_and_unknown_keys_are_refused(tmp_path, monkeypatch):
    for name in ("GENIA", "BIO_TEXT", "NEWS", "RUNS", "ACE", "CONLL"):
        monkeypatch.setenv(name, str(tmp_path))
    assert all(
        Recipe.load(path).name == path.stem for path in ROOT.glob("trainer/recipes/**/*.toml")
    )
    (tmp_path / "recipe.toml").write_text("name = 'a'\n[training]\nepoch = 1")
    with pytest.raises(TrainerError, match="the nearest known one is `epochs`"):
        Recipe.load(tmp_path / "recipe.toml")


def test_genia_xml_becomes_nested_mentions(tmp_path):
    sentence = (
        'A <cons sem="G#DNA_N/A"><cons sem="G#protein_x">p5</cons>gene</cons> in '
        '<cons sem="G#other_name">'
        '<cons sem="(AND G#cell_type G#cell_type)"><cons>B-</cons> and T cells</cons></cons>.'
    )
    (tmp_path / "a.xml").write_text(
        f"<set><article><title><sentence>{sentence}</sentence></title></article></set>"
    )
    [record] = read_release(tmp_path / "a.xml")
    assert record["tokens"] == ["A", "p5", "gene", "in", "B", "-", "and", "T", "cells", "."]
    assert [tuple(m.values()) for m in record["mentions"]] == [
        (1, 3, "DNA"),
        (1, 2, "protein"),
        (4, 9, "cell_type"),
    ]
