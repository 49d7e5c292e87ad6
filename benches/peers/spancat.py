"""spaCy's span categorizer: the efficiency preset, with spans of one to eight words.

spancat.py train GENIA FOLDER     trains it, picks its threshold on dev data, and scores it
spancat.py time FOLDER RECORDS    prints its best words per CPU second, in memory
spancat.py one FOLDER TEXT        starts, annotates one sentence, and exits
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.tokens import Doc, DocBin, Span

MAX_EPOCHS = 8
THRESHOLDS = (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6)
BATCH_SIZES = (16, 64, 256)


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def f1_by_threshold(nlp: Language, records: list[dict[str, Any]]) -> dict[float, float]:
    gold = {
        (i, m["start"], m["end"], m["label"]) for i, r in enumerate(records) for m in r["mentions"]
    }
    docs = nlp.pipe((Doc(nlp.vocab, record["tokens"]) for record in records), batch_size=64)
    scores = {
        (index, span.start, span.end, span.label_): score
        for index, doc in enumerate(docs)
        for span, score in zip(doc.spans["sc"], doc.spans["sc"].attrs["scores"], strict=True)
    }
    found = {
        least: {key for key, score in scores.items() if score >= least} for least in THRESHOLDS
    }
    return {
        least: 200 * len(keys & gold) / (len(keys) + len(gold)) for least, keys in found.items()
    }


def train(genia: Path, folder: Path) -> None:
    from spacy.cli.init_config import init_config
    from spacy.cli.train import train as run_training

    folder.mkdir(parents=True, exist_ok=True)
    config = init_config(pipeline=["spancat"], optimize="efficiency")
    config["components"]["spancat"]["suggester"]["sizes"] = list(range(1, 9))
    config["training"].update(max_epochs=MAX_EPOCHS, eval_frequency=600, patience=2400)
    vocab = spacy.blank("en").vocab
    for split in ("train", "dev"):
        docs = DocBin()
        for record in read(genia / f"{split}.jsonl"):
            doc = Doc(vocab, record["tokens"])
            doc.spans["sc"] = [
                Span(doc, m["start"], m["end"], m["label"]) for m in record["mentions"]
            ]
            docs.add(doc)
        config["paths"][split] = str(folder / f"{split}.spacy")
        docs.to_disk(config["paths"][split])
    config.to_disk(folder / "config.cfg")
    run_training(folder / "config.cfg", folder)
    nlp = spacy.load(
        folder / "model-best", config={"components.spancat.threshold": min(THRESHOLDS)}
    )
    dev = f1_by_threshold(nlp, read(genia / "dev.jsonl"))
    threshold = max(dev, key=lambda least: dev[least])
    test = f1_by_threshold(nlp, read(genia / "test.jsonl"))[threshold]
    (folder / "scores.json").write_text(json.dumps({"dev": dev[threshold], "test": test}))


def words_per_cpu_second(folder: Path, records: Path) -> float:
    nlp, sentences = (
        spacy.load(folder / "model-best"),
        [record["tokens"] for record in read(records)],
    )

    def speed(batch_size: int) -> float:
        docs = [Doc(nlp.vocab, tokens) for tokens in sentences]
        began = time.process_time()
        return sum(map(len, nlp.pipe(docs, batch_size=batch_size))) / (time.process_time() - began)

    return max(map(speed, BATCH_SIZES))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", genia, folder]:
            train(Path(genia), Path(folder))
        case ["time", folder, records]:
            print(words_per_cpu_second(Path(folder), Path(records)))
        case ["one", folder, text]:
            print(spacy.load(Path(folder, "model-best"))(text).spans["sc"])
        case _:
            sys.exit(__doc__)
