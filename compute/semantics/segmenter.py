"""SAM, prompted with a box and a few points."""

from functools import lru_cache

import torch
from torch.nn import functional

from panorai_graph.compute.networks import device_named, pretrained, quickly, standardised
from panorai_graph.errors import StageError
from panorai_graph.formats.models import require
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.types import Array, Bools, Ints

PROMPTS = 3


class Segmenter:
    def __init__(self, model: str, side: int, device: str) -> None:
        """It was trained on 1024 pixels. A crop of one object needs fewer, so its position codes are resampled."""
        sam = self._network = pretrained("AutoModel", model)
        if sam.config.model_type != "sam":
            raise StageError(f"masks.model is a {sam.config.model_type}; it must be a SAM.")
        cells, eye = side // sam.config.vision_config.patch_size, sam.vision_encoder
        places = functional.interpolate(eye.pos_embed.data.permute(0, 3, 1, 2), (cells, cells), mode="bicubic")
        eye.pos_embed.data, eye.patch_embed.image_size = places.permute(0, 2, 3, 1), (side, side)
        sam.prompt_encoder.image_embedding_size, sam.prompt_encoder.input_image_size = (cells, cells), side
        sam.config.prompt_encoder_config.image_embedding_size = cells
        sam.to(device_named(device))

    def outline(self, picture: Array, support: Bools, box: list[float], marks: Ints) -> tuple[Bools, float]:
        """The mask of the thing in a pixel box, and the model's own guess of its IoU.

        `marks` (N, 2) are pixels known to be on it. A few prompt the model, and all choose among its three answers.
        """
        device, few = self._network.device, marks[evenly(len(marks), PROMPTS + 2)[1:-1]] if len(marks) else marks
        prompts = {"input_boxes": [[box]]} | ({"input_points": [[few.tolist()]]} if len(few) else {})
        given = {name: torch.tensor(values, dtype=torch.float32, device=device) for name, values in prompts.items()}
        with quickly(device):  # the decoder places the prompts, which takes more digits
            seen = self._network.get_image_embeddings(standardised(picture[None], support[None]).to(device))
        with torch.inference_mode():
            found = self._network(image_embeddings=seen.float(), **given)
        masks = functional.interpolate(found.pred_masks[0], support.shape, mode="bilinear")[0].cpu().numpy() > 0
        scores = found.iou_scores.ravel().cpu().numpy().clip(0, 1)
        best = (scores * (masks[:, marks[:, 1], marks[:, 0]].sum(1) + 1)).argmax()
        return support & masks[best], float(scores[best])


@lru_cache(maxsize=1)  # by revision too: a folder's weights may change
def load_segmenter(model: str, revision: str, side: int, device: str) -> Segmenter:
    require(model, revision)
    return Segmenter(model, side, device)
