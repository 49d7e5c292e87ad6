"""The manual's settings, commands and links."""

import gzip
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.product import BINARY, NESTED, ROOT, as_lines, environment, hyperspan

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")])
# The rest need a broker, a GPU or a trained model, and only their arguments are checked.
SELF_CONTAINED = re.compile(r"hyperspan (annotate|completions) ?")


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_are_accepted(block, tmp_path):
    (tmp_path / "secret").write_text("secret")
    block, file = (
        re.sub(r"/run/secrets/[^\"]+", str(tmp_path / "secret"), block),
        tmp_path / "a.toml",
    )
    if re.search(r"\[(data|distillation)\]|pretrained", block):
        from hyperspan_train.recipe import Recipe

        file.write_text(
            block if "[data]" in block else "name='a'\n[data]\ntrain='a'\ndev='a'\n" + block
        )
        Recipe.load(file)
        return
    file.write_text(block)
    # The model is opened after every option and property is checked, and before anything connects.
    least = {"kafka.brokers": "127.0.0.1:1", "kafka.group": "g", "input.topics": "a"}
    options = least | {"output.topic": "b", "model.name": "absent"}
    error = hyperspan("check", "--config", file, options=options, succeeds=False).stderr
    assert "model `absent`" in error


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands_run(block, tmp_path):
    (tmp_path / "abstracts.jsonl.gz").write_bytes(
        gzip.compress(as_lines([{"text": NESTED}]).encode())
    )
    (tmp_path / "article.txt").write_text(NESTED)
    (tmp_path / "corpus.txt").write_text(f"1|t|A title.\n1|a|{NESTED}\n")
    (tmp_path / "models").symlink_to(ROOT / "models")
    folders = [BINARY.parent, Path(sys.executable).parent, environment()["PATH"]]
    variables = environment() | {"PATH": ":".join(map(str, folders))}
    for line in block.replace("\\\n", "").strip().splitlines():
        line = re.sub(
            r"\S*/(?=hyperspan\b)", "", line.replace("cargo run --release --", "hyperspan")
        )
        words = [
            word for word in shlex.split(line, comments=True) if not re.match(r"[A-Z_]+=", word)
        ]
        if SELF_CONTAINED.search(line):
            subprocess.run(line, shell=True, cwd=tmp_path, env=variables, check=True)
        elif words[0].startswith("hyperspan"):
            arguments = words[: words.index(">")] if ">" in words else words
            usage = subprocess.check_output([*arguments, "--help"], env=variables, text=True)
            assert all(word in usage for word in arguments if word.startswith("--"))
            assert all((ROOT / word).exists() for word in words if word.startswith("trainer/"))
        elif words[0] == "make":
            subprocess.run(["make", "--dry-run", words[1]], cwd=ROOT, check=True)


def test_the_table_of_options_is_complete():
    source = (ROOT / "src/config/mod.rs").read_text()
    structs = dict(re.findall(r"pub struct (\w+) \{(.*?)\}", source, re.S))
    options = {
        f"{section}.{option}"
        for section, struct in re.findall(r"pub (\w+): (\w+)", structs["Config"])
        for option in re.findall(r"pub (\w+):", structs[struct])
    }
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/configuration.md").read_text(), re.M)
    tables = {"kafka.properties", "kafka.consumer", "kafka.producer"}
    assert set(re.findall(r"[\w.]+", " ".join(rows))) | tables == options


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
