"""A BERT-base tagger in 8 bits on ONNX Runtime, behind a confluent-kafka consumer.

bert_tagger.py export FOLDER                       exports and quantises dslim/bert-base-NER
bert_tagger.py run FOLDER BROKERS IN OUT RECORDS   tags that many records; prints its CPU seconds
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from confluent_kafka import Consumer, Producer
from tokenizers import Encoding, Tokenizer

MODEL = "dslim/bert-base-NER"
POLL_RECORDS = 256
BATCH_RECORDS = 8


def export(folder: Path) -> None:
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    folder.mkdir(parents=True, exist_ok=True)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        MODEL, attn_implementation="eager"
    )
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    model.config.save_pretrained(folder)
    example = {
        name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")
    }
    axes = {name: {0: "batch", 1: "pieces"} for name in example}
    full = folder / "fp32.onnx"
    torch.onnx.export(
        model.eval(),
        (),
        full,
        kwargs=example,
        dynamic_shapes=axes,
        external_data=False,
        verbose=False,
    )
    fused = optimize_model(str(full), "bert", num_heads=12, hidden_size=768, opt_level=0)
    fused.model.graph.ClearField("value_info")
    fused.save_model_to_file(str(full))
    quantize_dynamic(
        full, folder / "int8.onnx", reduce_range=True, extra_options={"DefaultTensorType": 1}
    )
    full.unlink()


class Tagger:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(512)
        self.tags = json.loads((folder / "config.json").read_text())["id2label"]

    def annotate(self, records: list[dict[str, Any]]) -> None:
        """Sorts by length, so that little of a batch is padding."""
        encoded = [(self.tokenizer.encode(r["tokens"], is_pretokenized=True), r) for r in records]
        encoded.sort(key=lambda pair: len(pair[0]))
        for start in range(0, len(encoded), BATCH_RECORDS):
            batch = encoded[start : start + BATCH_RECORDS]
            ids = np.zeros((len(batch), len(batch[-1][0])), np.int64)
            for row, (encoding, _) in enumerate(batch):
                ids[row, : len(encoding)] = encoding.ids
            [logits] = self.session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids)})
            for (encoding, record), best in zip(batch, logits.argmax(2).tolist(), strict=True):
                record["mentions"] = self.mentions(encoding, best)

    def mentions(self, encoding: Encoding, best: list[int]) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        first_pieces = dict(reversed(list(zip(encoding.word_ids, best, strict=False))))
        for word in sorted(word for word in first_pieces if word is not None):
            place, _, label = self.tags[str(first_pieces[word])].partition("-")
            if place == "I" and found and (found[-1]["end"], found[-1]["label"]) == (word, label):
                found[-1]["end"] += 1
            elif label:
                found.append({"start": word, "end": word + 1, "label": label})
        return found


def run(tagger: Tagger, brokers: str, source: str, target: str, remaining: int) -> float:
    """Commits only what has been delivered. Loading the model is not timed."""
    settings = {"group.id": target, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    consumer.subscribe([source])
    began = time.process_time()
    while remaining > 0:
        if messages := consumer.consume(min(POLL_RECORDS, remaining), 0.5):
            records = [json.loads(message.value() or "") for message in messages]
            tagger.annotate(records)
            for message, record in zip(messages, records, strict=True):
                producer.produce(target, json.dumps(record), message.key())
            producer.flush()
            consumer.commit(asynchronous=True)
            remaining -= len(messages)
    consumer.close()
    return time.process_time() - began


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", folder]:
            export(Path(folder))
        case ["run", folder, brokers, source, target, records]:
            print(run(Tagger(Path(folder)), brokers, source, target, int(records)))
        case _:
            sys.exit(__doc__)
