"""The pretrained models that stages use, and fetching them ahead of work without a network."""

from collections.abc import Mapping

import pyarrow as pa

from panorai_graph.formats.models import is_at_hand, model_file

WEIGHTS = ["config.json", "model.safetensors"]
# setting: what it does, and its files besides WEIGHTS
USES = {
    "cams.model": ("class maps, for concepts with proxies", []),
    "appearance.model": ("dense features, for grouping and teaching", []),
    "crops.model": ("recognising groups from words", ["tokenizer.json"]),
    "masks.model": ("outlines, on request", []),
    "monocular.model": ("depth from one photo", ["preprocessor_config.json"]),
}
# Megabytes and licence, from each model's page.
KNOWN = {
    "microsoft/resnet-50": (102, "Apache-2.0"),
    "facebook/dinov2-small": (88, "Apache-2.0"),
    "google/siglip-base-patch16-224": (815, "Apache-2.0"),
    "facebook/sam-vit-base": (375, "Apache-2.0"),
}


def list_models(settings: Mapping[str, object], download: bool) -> pa.Table:
    rows = []
    for key, (use, extras) in USES.items():
        if model := str(settings[key]):
            files = WEIGHTS + ([] if "unik3d" in model.lower() else extras)
            for name in files if download else []:
                model_file(model, name)
            size, licence = KNOWN.get(model, (None, None))
            here = all(is_at_hand(model, name) for name in files)
            rows.append(
                {"setting": key, "model": model, "megabytes": size, "licence": licence, "downloaded": here, "use": use}
            )
    return pa.Table.from_pylist(rows)
