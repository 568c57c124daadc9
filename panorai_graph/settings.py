"""Every threshold, under the name of the stage that uses it. None depends on a frame's unit."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from panorai_graph.errors import InputError, suggest

Share = Annotated[float, Field(ge=0, le=1)]
Degrees = Annotated[float, Field(gt=0, le=90)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Device = Literal["auto", "cpu", "cuda"]


class Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Lenses(Group):
    refine: bool = True
    """Whether a camera that was stated by its field of view, or by EXIF, is refined from the photos."""
    stations: Annotated[int, Field(ge=2, le=100)] = 9
    """Most places whose photos it is learnt from. Once learnt from this many, new photos do not change it."""


class Features(Group):
    megapixels: Annotated[float, Field(ge=0.1, le=50)] = 3.7
    """Larger photos are shrunk to this before keypoints are sought."""
    keypoints: Count = 6000
    """Most keypoints a photo."""
    min_contrast: Share = 0.002
    """Least difference-of-Gaussian response, where white is 1."""


class Mount(Group):
    agreement: Share = 0.4
    """Share of a patch's edges that must stay put for it to count as fixed to the camera. 1 turns the mask off."""
    margin_deg: Degrees = 1.5
    """Added around the mount."""
    photos: Count = 12
    """Most photos to learn it from."""
    frozen_at: Count = 8
    """Once learnt from this many photos, new ones do not change it."""


class Match(Group):
    sequence: Annotated[int, Field(ge=0)] = 3
    """Each photo is matched with this many that follow it."""
    similar: Annotated[int, Field(ge=0)] = 1
    """And with this many others that look most like it."""
    nearest: Count = 6
    """With supplied poses, instead with this many nearest."""
    ratio: Share = 0.85
    """Lowe's ratio of the nearest descriptor distance to the second."""
    max_error_deg: Degrees = 0.2
    """Largest epipolar error of a match; at least one pixel of the coarser photo."""
    min_inliers: Annotated[int, Field(ge=8)] = 20
    """Fewest matches that connect two photos."""


class Register(Group):
    matches_per_pair: Annotated[int, Field(ge=100)] = 250
    """Matches given to the incremental mapper. The final adjustment uses all."""
    min_inliers: Annotated[int, Field(ge=8)] = 20
    """Fewest known points that place a photo."""
    max_error_deg: Degrees = 0.3
    """Largest angular error of an observation in the final adjustment."""


class Triangulate(Group):
    max_error_deg: Degrees = 2.0
    """Largest angle between an observation and its point, with supplied poses or tracks."""
    refined_error_deg: Degrees = 0.4
    """The same for matches between views that were registered here; at least two pixels."""
    min_parallax_deg: Degrees = 0.5
    """Tracks with less are dropped, and do not count against any pose."""
    max_condition: Annotated[float, Field(gt=1)] = 1e8
    """Tracks whose intersection is worse conditioned are dropped too."""
    max_rejected: Share = 0.4
    """A view whose observations are rejected more often than this is `pose_inconsistent`."""
    min_checked: Count = 4
    """Fewest observations on which a view can be found inconsistent."""
    min_consistent: Share = 0.5
    """With a smaller share of consistent views, the whole survey abstains."""


class Place(Group):
    min_spread_m: Annotated[float, Field(gt=0)] = 10.0
    """Least RMS distance of a frame's GPS fixes from their mean, for them to give its scale."""
    max_scale_error: Share = 0.05
    """Nor are they used when the scale's standard error is a larger share of it."""


class Neighbours(Group):
    count: Annotated[int, Field(ge=1, le=8)] = 4
    """Photos that each view is matched against."""
    parallax_deg: Degrees = 8.0
    """A shared track counts fully once the two views see it this far apart, and less again from four times that."""


class Stereo(Group):
    enabled: bool = True
    """Whether photos get stereo depth."""
    width: Annotated[int, Field(ge=256, le=4096)] = 1024
    """Pixels around the sphere, of every computed map. Time and memory grow with its square."""


class Damo(Group):
    enabled: bool = True
    """Whether the site's trained network, or `model`, is a source of depth."""
    model: str = ""
    """A file from `train depth --out`, to use in place of the site's own network."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Monocular(Group):
    model: str = ""
    """A transformers depth model, or one of UniK3D, by hub name or folder. Empty for none."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Depth(Group):
    max_error: Share = 0.25
    """A network's map is not used when its median relative error at the tracks is larger."""
    beside_supplied: bool = False
    """Compute depth for views with supplied depth too, which still wins. Evaluating depth turns this on."""


class Surfaces(Group):
    spacing_deg: Annotated[float, Field(ge=0.5, le=10)] = 1.5
    """Between samples of depth, as their nearest view sees them."""


class Training(Group):
    data: Annotated[str, Field(min_length=1)] = "site"
    """`site` for its own supplied or stereo depth, `plant` for rendered rooms, or a folder in the 3D60 layout."""
    rooms: Count = 2000
    """How many rooms `plant` renders."""
    size: Literal["small", "paper"] = "small"
    """`small` suits a CPU; `paper` is the full ResNet-50 model."""
    width: Annotated[int, Field(ge=64, le=2048, multiple_of=64)] = 128
    """Of the panoramas that the network sees. The paper has 512."""
    strip_pooling: bool = True
    """Whether the encoder has it."""
    deformable: bool = True
    """Whether the convolutions of the encoder's last stage are."""
    weight: Literal["cap", "sine", "none"] = "sine"
    """Of the loss by the angle φ from the pole: (1 - abs(cos φ)) / 2, sin φ, or 1."""
    encoder: str = "microsoft/resnet-50"
    """The ResNet-50 that the `paper` size starts from, by hub name or folder; empty for random weights."""
    steps: Annotated[int, Field(ge=1, le=100_000_000)] = 2000
    """Batches to learn from."""
    batch: Annotated[int, Field(ge=1, le=1024)] = 8
    """Panoramas a step."""
    learning_rate: Annotated[float, Field(ge=0, le=1)] = 0
    """At the first step. 0 stands for 0.002 with `small`, and for the paper's 0.0001 with `paper`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Of the first weights and the batches."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Cams(Group):
    model: Annotated[str, Field(min_length=1)] = "microsoft/resnet-50"
    """A convolutional image classifier, by hub name or folder."""
    pixels_per_deg: Annotated[float, Field(ge=1, le=12)] = 2.5
    """What the classifier sees. Raise it for small or distant objects; time grows with its square."""
    octaves: Annotated[int, Field(ge=1, le=3)] = 1
    """Scores are the mean over this many densities, each half the one before."""
    pooling: Annotated[float, Field(ge=0, le=4)] = 0.7
    """Logits are blurred over this many of the classifier's cells before they become probabilities."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Appearance(Group):
    model: Annotated[str, Field(min_length=1)] = "facebook/dinov2-small"
    """A DINOv2, by hub name or folder."""
    patch_deg: Annotated[float, Field(ge=0.75, le=6)] = 3.3
    """Of one feature. Lower it for small or distant objects; time and space grow with its inverse square."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Groups(Group):
    min_salience: float = -2.25
    """Least log score of a group for standing out as one thing. Lower it to ask about more, and slighter, groups."""
    per_view: Count = 100
    """Most groups whose first crop is from one view. Each costs about 0.12 s on two cores."""


class Crops(Group):
    model: Annotated[str, Field(min_length=1)] = "google/siglip-base-patch16-224"
    """A SigLIP, by hub name or folder."""
    pixels: Annotated[int, Field(ge=144, le=512, multiple_of=16)] = 160
    """Across a crop. Time grows with its square."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Verification(Group):
    enabled: bool = True
    """Whether groups are recognised in crops. Without it, CAMs alone name objects."""
    min_score: Annotated[float, Field(gt=0.01, lt=1)] = 0.3
    """Least probability in a crop that confirms, in a first crop that earns two more, and on average for a proposal."""
    sure_score: Annotated[float, Field(gt=0.01, lt=1)] = 0.6
    """Least probability, over its crops, of a confirmed object."""


class Hypotheses(Group):
    min_score: Annotated[float, Field(gt=0.01, le=1)] = 0.22
    """Least concept score of a positive observation, a candidate track and a confirming view."""
    min_views: Annotated[int, Field(ge=2)] = 2
    """Independent views that must confirm an object."""
    min_tracks: Count = 2
    """Tracks that must support it."""
    min_agreement: Share = 0.5
    """Least share of the judging views that confirm it, nearer ones counting more."""
    ambiguity_margin: Share = 0.05
    """A rival concept that scores within this contests a track."""
    piece_deg: Degrees = 4.5
    """Diameter of a piece, as its second-nearest view sees it."""
    valley: Share = 0.7
    """A view separates two pieces when every path between them falls below this share of the weaker one's score."""
    max_separated: Share = 0.4
    """Pieces join when less than this share of the views' weight separates them."""
    min_size_deg: Degrees = 8.0
    """A view in which an object is narrower cannot contradict it from beyond its confirming views."""
    independent_deg: Degrees = 2.0
    """Views closer together than this, as the object sees them, count as one."""
    window_margin_deg: Degrees = 3.0
    """Added on each side of a view's window on an object."""
    taught_score: Share = 0.4
    """Least score of a confirmed object whose concept was taught."""
    max_views: Count = 64
    """Only this many nearest views give a verdict on an object."""


class Anchors(Group):
    nms_iou: Share = 0.85
    """An anchor that overlaps a better one of its view and concept this much is absorbed by it."""
    per_family: Count = 3
    """Most anchors kept for each region."""
    views: Count = 12
    """Each view's regions are compared with those of this many nearest views."""
    min_depth: Share = 0.25
    """Least share of a region that must have depth, and be in the other view's sight, for a transfer."""
    min_affinity: Share = 0.2
    """Least affinity between any two anchors of a cluster."""
    cluster_nms_iou: Share = 0.45
    """A cluster is suppressed when each of its anchors overlaps a kept one of the same family this much."""
    coverage: Share = 0.9
    """Share of the agreed region that a consensus window must hold."""
    margin_deg: Degrees = 3.0
    """Added on each side of a consensus window."""
    min_fov_deg: Degrees = 8.0
    """Narrowest anchor."""
    max_fov_deg: Annotated[float, Field(ge=10, le=170)] = 120.0
    """Widest anchor."""
    compared_views: Count = 6
    """`consistency` has a row for each pair among this many best views of a hypothesis."""


class Masks(Group):
    model: Annotated[str, Field(min_length=1)] = "facebook/sam-vit-base"
    """A SAM, by hub name or folder."""
    views: Count = 1
    """Best views in which each confirmed object gets an outline."""
    pixels: Annotated[int, Field(ge=256, le=1024, multiple_of=64)] = 448
    """Across a crop. Time grows with its square."""
    device: Device = "auto"
    """`auto` takes CUDA where PyTorch has it."""


class Holdout(Group):
    max_folds: Count = 64
    """Most views held out in a scene, spread evenly along the walk."""


class Presence(Group):
    earlier: Annotated[int, Field(ge=0)] = 2
    """To join their frame, each photo is matched with this many of earlier surveys that look most like it."""
    views: Count = 16
    """Nearest views of another survey whose rays are tested against an object."""
    slack: Annotated[float, Field(gt=0, le=1)] = 0.05
    """A ray passes through a point when it ends this share of the range beyond it, and ends at it within half that."""
    margin_deg: Degrees = 0.7
    """The rays this far around it must pass too, which allows for errors in the poses."""
    min_seen: Share = 0.25
    """Least share of an object's points that rays must show vacant, or occupied, to say so."""
    min_vacant: Annotated[float, Field(gt=0, le=1)] = 0.7
    """Of the points that are either, the share that is vacant when the object has gone."""
    min_shifted: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The same share, in both surveys, when it has shifted by less than its size."""
    size_tolerance: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Largest relative difference in height or width between an object that vanished and the one that it became."""
    min_cosine: Share = 0.5
    """Least likeness of their appearance features, where both have some."""


class Reduction(Group):
    min_affinity: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Least affinity at which two hypotheses fuse."""
    soft_nms_sigma: Annotated[float, Field(gt=0)] = 0.5
    """A rank score decays by exp(-overlap² / this) for each stronger neighbour."""
    min_match: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Least likeness, by tracks or by place, at which a hypothesis takes over an object's id."""


class Splat(Group):
    width: Annotated[int, Field(ge=64, le=8192)] = 1024
    """Each photo is shrunk to as many pixels as a panorama this wide. Time grows with its square."""
    gaussians: Annotated[int, Field(ge=100, le=10_000_000)] = 150_000
    """The budget of one splat."""
    steps: Annotated[int, Field(ge=0, le=100_000_000)] = 0
    """Photos shown, one a step. 0 stands for 1,500 and 50 more for each photo."""
    coarse: Annotated[float, Field(ge=0, le=0.9)] = 0.4
    """The share of the steps that sees the photos at half their size."""
    projection: Literal["ray", "unscented", "jacobian"] = "ray"
    """`unscented` is 3DGUT and `jacobian` is Fisheye-GS. `ray` is 3DGUT with exact footprints."""
    densify: Literal["mcmc", "clone_split", "none"] = "mcmc"
    """How Gaussians are added, and moved to where they are needed."""
    degree: Annotated[int, Field(ge=0, le=3)] = 1
    """Of the spherical harmonics. More needs photos from many sides."""
    fov_deg: Annotated[float, Field(ge=10, le=360)] = 360.0
    """Only this field about each camera's axis is used and scored."""
    init: Literal["depth", "tracks"] = "depth"
    """What the first Gaussians come from. Without depth, it is the tracks."""
    init_views: Annotated[int, Field(ge=0)] = 0
    """How many views give their depth to that, spread along the walk. 0 stands for all."""
    init_points: Annotated[int, Field(ge=0)] = 0
    """Most first Gaussians. 0 stands for two thirds of the budget."""
    ssim_weight: Share = 0.2
    """Of SSIM in the loss; L1 has the rest."""
    depth_weight: Annotated[float, Field(ge=0, le=10)] = 0.05
    """Of the relative error in range, where a view has depth. 0 turns it off."""
    exposure: bool = True
    """Whether each photo has its own gain for red, green and blue."""
    warm_start: bool = True
    """Whether training goes on from the last splat when photos are added."""
    test_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """Of the places along the walk whose photos are held out. 0 learns from all, and gives no scores."""
    test_views: str = ""
    """The photos to hold out instead, with commas between."""
    lpips: str = ""
    """A safetensors file of LPIPS's weights. Empty for no such score."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Of the first Gaussians, the order of the photos and the relocations."""
    device: Literal["cpu", "cuda"] = "cpu"
    """`cuda` needs Triton. Its kernels have run only in Triton's interpreter."""


class Settings(Group):
    lenses: Lenses = Lenses()
    features: Features = Features()
    mount: Mount = Mount()
    match: Match = Match()
    register_: Register = Field(default=Register(), alias="register")  # every class has a `register` already
    triangulate: Triangulate = Triangulate()
    place: Place = Place()
    neighbours: Neighbours = Neighbours()
    stereo: Stereo = Stereo()
    damo: Damo = Damo()
    monocular: Monocular = Monocular()
    depth: Depth = Depth()
    surfaces: Surfaces = Surfaces()
    training: Training = Training()
    cams: Cams = Cams()
    appearance: Appearance = Appearance()
    groups: Groups = Groups()
    crops: Crops = Crops()
    verification: Verification = Verification()
    hypotheses: Hypotheses = Hypotheses()
    anchors: Anchors = Anchors()
    presence: Presence = Presence()
    reduction: Reduction = Reduction()
    masks: Masks = Masks()
    holdout: Holdout = Holdout()
    splat: Splat = Splat()

    def by_stage(self) -> dict[str, Group]:
        return {field.alias or name: getattr(self, name) for name, field in Settings.model_fields.items()}

    def flat(self) -> dict[str, object]:
        """Values by `stage.name`."""
        return {f"{stage}.{name}": value for stage, group in self.by_stage().items() for name, value in group}

    def changed(self, values: Mapping[str, object]) -> "Settings":
        """With these values by `stage.name`. Text is converted to each setting's type."""
        nested = self.model_dump(by_alias=True)
        for key, value in values.items():
            if key not in self.flat():
                raise InputError(f"{key!r} is not a setting. {suggest(key, self.flat())}")
            stage, name = key.split(".")
            nested[stage][name] = value
        try:
            return Settings.model_validate(nested)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{'.'.join(map(str, fault['loc']))} cannot be {fault['input']!r}: {fault['msg']}."
            ) from error


def setting_rows(values: Mapping[str, object]) -> list[dict[str, str]]:
    """Checked values, as rows of a site's `settings` table."""
    checked = Settings().changed(values).flat()
    return [{"key": key, "value": json.dumps(checked[key])} for key in values]


def stored_settings(values: Mapping[str, str]) -> Settings:
    """From a site's `settings` table. A key that this release no longer has must not lock the site."""
    known = Settings().flat()
    return Settings().changed({key: json.loads(value) for key, value in values.items() if key in known})
