"""Pretrained models, by hub name or folder."""

import json
from pathlib import Path

from panorai_graph.errors import StageError
from panorai_graph.formats.hashes import sha256_of
from panorai_graph.formats.text import read_text


def model_file(model: str, name: str) -> Path:
    """One file of a model. The cache comes first: no network is needed twice, and the revision stays put."""
    if Path(model).is_dir():
        if not Path(model, name).is_file():
            raise StageError(f"{model} lacks {name}. Name a folder that transformers' save_pretrained wrote.")
        return Path(model, name)
    import huggingface_hub  # slow to load

    try:
        return Path(_cached(model, name) or huggingface_hub.hf_hub_download(model, name))
    except (OSError, ValueError) as error:
        raise StageError(
            f"The model {model} is not a folder and cannot be downloaded ({type(error).__name__}). "
            "Check its name and the network, or --set the folder of a copy in its place. `models` lists them all."
        ) from error


def is_at_hand(model: str, name: str) -> bool:
    return Path(model, name).is_file() or bool(_cached(model, name))


def _cached(model: str, name: str) -> str | None:
    import huggingface_hub

    on_hub = model.count("/") == 1 and model[0] not in "./"
    return found if on_hub and isinstance(found := huggingface_hub.try_to_load_from_cache(model, name), str) else None


def revision(model: str) -> str:
    """The model's name, with its hub commit or a hash of its folder's weights."""
    if not Path(model).is_dir():
        return f"{model}@{model_file(model, 'config.json').parent.name}"
    return f"{Path(model).name}@{fingerprint(model)}"


def require(model: str, planned: str) -> None:
    """Results are filed under the planned revision, and a worker's copy of the model may be another."""
    if (found := revision(model)) != planned:
        raise StageError(f"The run was planned with {planned}, and found {found}. Give every machine the same model.")


def fingerprint(model: str) -> str:
    """The same for the same weights, from the hub or from a folder."""
    return file_hash(model_file(model, "model.safetensors"))


def file_hash(path: Path) -> str:
    """As long as the hub's revisions."""
    return sha256_of(path)[:40]


def class_names(model: str) -> list[str]:
    labels = json.loads(read_text(model_file(model, "config.json"))).get("id2label")
    if not labels:
        raise StageError(f"The model {model} names no classes. Choose an image classifier.")
    return [labels[str(number)] for number in range(len(labels))]
