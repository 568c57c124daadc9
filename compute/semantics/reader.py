"""An image-text model (SigLIP), which puts crops and phrases in one space."""

from functools import lru_cache

import numpy as np
import tokenizers
import torch

from panorai_graph.compute.networks import device_named, pretrained, quickly, standardised
from panorai_graph.errors import StageError
from panorai_graph.formats.models import model_file, require
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Bools, Floats

BATCH = 8
MIDDLE = np.full(3, 127.5, np.float32)  # it takes pixels from -1 to 1


class Reader:
    def __init__(self, model: str, device: str) -> None:
        self._network = pretrained("AutoModel", model).to(device_named(device))
        if self._network.config.model_type != "siglip":
            raise StageError(f"crops.model is a {self._network.config.model_type}; it must be a SigLIP.")
        if self._network.config.vision_config.hidden_act == "gelu_pytorch_tanh":
            for layer in self._network.vision_model.encoder.layers:
                layer.mlp.activation_fn = torch.nn.GELU()  # within 0.0005 of it, and four times as fast
        self._words = tokenizers.Tokenizer.from_file(str(model_file(model, "tokenizer.json")))
        # It was trained on texts padded to full length, and reads its answer at the last place.
        length, pad = (
            self._network.config.text_config.max_position_embeddings,
            self._network.config.text_config.pad_token_id,
        )
        self._words.enable_truncation(length)
        self._words.enable_padding(length=length, pad_id=pad)

    def see(self, pictures: Array, support: Bools) -> Floats:
        """Unit embeddings of RGB crops (N, side, side, 3)."""
        with quickly(self._network.device):
            batches = torch.split(standardised(pictures, support, MIDDLE, MIDDLE).to(self._network.device), BATCH)
            found = [
                self._network.vision_model(batch, interpolate_pos_encoding=True).pooler_output for batch in batches
            ]
        return unit(torch.cat(found).float().cpu().numpy())

    def read(self, phrases: list[str]) -> Floats:
        """Unit embeddings of things, each put as a photo's caption.

        None is remembered: rounding depends on the batch, and a unit's result must not depend on those before it.
        """
        tokens = torch.tensor([self._words.encode(f"a photo of a {phrase}.").ids for phrase in phrases])
        with torch.inference_mode():
            batches = torch.split(tokens.to(self._network.device), 2 * BATCH)
            found = [self._network.text_model(batch).pooler_output for batch in batches]
        return unit(torch.cat(found).cpu().numpy())


@lru_cache(maxsize=1)  # by revision too: a folder's weights may change
def load_reader(model: str, revision: str, device: str) -> Reader:
    require(model, revision)
    return Reader(model, device)
