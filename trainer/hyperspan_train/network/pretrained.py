"""A vector for each word, from any Hugging Face encoder."""

import hashlib
import json
from typing import Any

import torch
from torch import Tensor, nn

from ..recipe import Model, TrainerError, Training
from .tensors import Inputs, rows

MAX_WORD_PIECES = 10
LONGEST_INPUT = 512


class ByteTable(nn.Module):
    """An embedding in 8 bits, with a scale for each row."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.scales = nn.Buffer(table.abs().amax(1, keepdim=True).clamp(min=1e-9) / 127)
        self.steps = nn.Buffer((table / self.scales).round().to(torch.int8))

    def forward(self, ids: Tensor) -> Tensor:
        return rows(self.steps, ids).to(self.scales.dtype) * rows(self.scales, ids)


class Pretrained(nn.Module):
    """Projects the states of each word's first and last piece."""

    def __init__(self, name: str, model: Model, training: Training) -> None:
        super().__init__()
        self.uses_bfloat16 = training.bfloat16
        self.is_served_in_fp16 = model.precision == "fp16"
        # Importing it takes seconds, which other recipes need not pay.
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            config = transformers.AutoConfig.from_pretrained(name)
            # On a CPU, dropout in attention takes a fifth of the time.
            config.attention_probs_dropout_prob = 0.0
            if model.pretrained_layers:
                config.num_hidden_layers = min(config.num_hidden_layers, model.pretrained_layers)
            self.encoder = transformers.AutoModel.from_pretrained(
                name, config=config, dtype=torch.float32
            )
        except (OSError, ValueError) as error:
            raise TrainerError(f"cannot load the encoder {name}: {error}") from None
        # They are half of a small encoder's weights, and most never occur in the training data.
        self.encoder.get_input_embeddings().requires_grad_(False)
        self.project = nn.Linear(2 * self.encoder.config.hidden_size, model.pretrained_size)
        self.tokenizer_json = json.dumps(
            json.loads(tokenizer.backend_tokenizer.to_str()), separators=(",", ":")
        )
        framing = tokenizer("")["input_ids"]
        if len(framing) != 2:
            raise TrainerError(f"{name} is not an encoder that opens and closes its input")
        positions = getattr(self.encoder.config, "max_position_embeddings", LONGEST_INPUT)
        self.settings: dict[str, Any] = {
            "tokenizer_sha256": hashlib.sha256(self.tokenizer_json.encode()).hexdigest(),
            "leading_space": tokenizer.tokenize(" a") != tokenizer.tokenize("a"),
            "opening_id": framing[0],
            "closing_id": framing[1],
            "unknown_id": tokenizer.unk_token_id or framing[1],
            "max_word_pieces": MAX_WORD_PIECES,
            # RoBERTa counts its positions from two.
            "max_window_pieces": min(positions - 2, LONGEST_INPUT) - 2,
        }

    def forward(self, inputs: Inputs) -> Tensor:
        pieces = inputs["pieces"]
        with torch.autocast(pieces.device.type, torch.bfloat16, self.uses_bfloat16):
            output = self.encoder(input_ids=pieces, attention_mask=inputs["piece_mask"])
        ends = rows(output.last_hidden_state.flatten(0, 1).float(), inputs["piece_cells"])
        # With three axes it is exported as a MatMul, which can be quantised.
        projected: Tensor = self.project(ends.flatten(1)[None])[0]
        return projected

    def freeze(self) -> None:
        self.uses_bfloat16 = False
        self.encoder.set_input_embeddings(
            ByteTable(self.encoder.get_input_embeddings().weight.detach())
        )
        embeddings = getattr(self.encoder, "embeddings", None)
        if isinstance(table := getattr(embeddings, "position_embeddings", None), nn.Embedding):
            self.encoder.embeddings.position_embeddings = ByteTable(table.weight.detach())
        self.encoder.set_attn_implementation("eager")
        if self.is_served_in_fp16:
            self.encoder.half()
