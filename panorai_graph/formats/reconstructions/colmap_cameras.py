"""COLMAP's camera models as ours, and back. Its pixel convention is ours."""

from typing import Any

from panorai_graph.formats.checks import lens_of, named
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.lens_fitting import cost, decentred_last, field_of_view, simplified
from panorai_graph.geometry.lenses import Lens

# In the order of their ids. The parameters go by OpenCV's names, with `d` for the denominator's.
MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 s1 s3",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 k3 k4 k5 k6 p2 p1 s1 s2 s3 s4",
    "SIMPLE_DIVISION": "f cx cy division",
    "DIVISION": "fx fy cx cy division",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
    "EQUIRECTANGULAR": "w h",
}
TERMS = {"radial": "k1 k2 k3 k4 k5 k6", "rational": "d1 d2 d3", "tangential": "p1 p2", "prism": "s1 s2 s3 s4"}
# What is written, from the most widely read to the least, with its projection.
WRITTEN = {
    "PINHOLE": "perspective",
    "OPENCV": "perspective",
    "FULL_OPENCV": "perspective",
    "OPENCV_FISHEYE": "equidistant",
    "THIN_PRISM_FISHEYE": "equidistant",
    "EUCM": "double_sphere",
}


def camera_of(model: str, size: tuple[int, int], parameters: list[float]) -> Camera:
    if model == "EQUIRECTANGULAR":
        return Panorama(*size)
    given = dict(zip(MODELS[model].split(), parameters, strict=True))
    terms: dict[str, Any] = {
        field: named(given, names) for field, names in TERMS.items() if given.keys() & set(names.split())
    }
    if "FISHEYE" in model:
        terms["projection"] = "equidistant"
    elif model == "EUCM":
        terms = {"projection": "double_sphere", "sphere": (0.0, given["alpha"], given["beta"])}
    elif "division" in given:  # tan θ = r / (1 + k r²), solved for r, is the extended unified model
        terms = {"projection": "double_sphere", "sphere": (0.0, 0.5, -4 * given["division"])}
    lens = lens_of(size, named(given, "f f cx cy" if "f" in given else "fx fy cx cy"), **terms)
    if model == "FOV":
        return field_of_view(lens, given["omega"])
    return decentred_last(lens) if model == "RAD_TAN_THIN_PRISM_FISHEYE" else lens


def parameters_of(lens: Lens) -> dict[str, float]:
    """In pixels and by the names in `MODELS`, leaving out those that are 0."""
    values = {"fx": lens.fx * lens.width, "fy": lens.fy * lens.height}
    values |= {"cx": lens.cx * lens.width, "cy": lens.cy * lens.height, "skew": sum(map(abs, lens.skew))}
    for field, names in TERMS.items():
        values |= {f"{names[0]}{number}": term for number, term in enumerate(getattr(lens, field), 1)}
    if lens.projection == "double_sphere":
        values |= dict(zip(("xi", "alpha", "beta"), lens.sphere, strict=True))
    return {name: value for name, value in values.items() if value}


def nearest_model(lens: Lens) -> tuple[str, list[float], float]:
    """A model, its parameters, and the most pixels by which it misses."""
    fits = [(lens, 0.0)]
    if not _holders(lens):
        fits = [simplified(lens, "equidistant", 4, tangential=any(lens.tangential + lens.prism))]
        fits.append(simplified(lens, "perspective", 3, tangential=True))
    fitted, miss = min(fits, key=lambda fit: cost(lens, fit))
    model = _holders(fitted)[0]
    return model, list(named(parameters_of(fitted), MODELS[model])), miss


def _holders(lens: Lens) -> list[str]:
    used = parameters_of(lens).keys()
    return [model for model, kind in WRITTEN.items() if kind == lens.projection and used <= set(MODELS[model].split())]
