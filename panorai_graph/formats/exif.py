"""A photo's focal length and GPS fix, from EXIF tags that may be absent or malformed."""

from typing import Any

import numpy as np
from PIL.ExifTags import GPS, Base

FILM_DIAGONAL = 43.267  # mm, of the 36×24 frame that "35 mm equivalent" means
MILLIMETRES: dict[object, float] = {2: 25.4, 3: 10, 4: 1}  # by EXIF's FocalPlaneResolutionUnit


def focal_of(tags: dict[int, Any], size: tuple[int, int]) -> float | None:
    """In diagonals of the picture."""
    # The sensor's resolution speaks of the photo as it was taken, which may since have been scaled.
    recorded = np.hypot(_number(tags.get(Base.ExifImageWidth)), _number(tags.get(Base.ExifImageHeight)))
    per_mm = _number(tags.get(Base.FocalPlaneXResolution)) / MILLIMETRES.get(
        tags.get(Base.FocalPlaneResolutionUnit, 2), np.nan
    )
    by_sensor = _number(tags.get(Base.FocalLength)) * per_mm / (recorded if recorded > 0 else np.hypot(*size))
    by_film = _number(tags.get(Base.FocalLengthIn35mmFilm)) / FILM_DIAGONAL
    return next((float(focal) for focal in (by_film, by_sensor) if 0 < focal < 100), None)


def fix_of(tags: dict[int, Any]) -> tuple[float, float, float] | None:
    """Latitude and longitude in degrees, and metres of altitude or NaN."""

    def degrees(parts: object, side: object, signs: dict[str, int]) -> float:
        value = sum(_number(part) / 60**k for k, part in enumerate(parts)) if isinstance(parts, tuple) else np.nan
        return value * signs.get(str(side)[:1].upper(), np.nan)

    latitude = degrees(tags.get(GPS.GPSLatitude), tags.get(GPS.GPSLatitudeRef), {"N": 1, "S": -1})
    longitude = degrees(tags.get(GPS.GPSLongitude), tags.get(GPS.GPSLongitudeRef), {"E": 1, "W": -1})
    altitude = _number(tags.get(GPS.GPSAltitude)) * (-1 if tags.get(GPS.GPSAltitudeRef) in (1, b"\x01") else 1)
    # Without a fix, cameras write zeros, or the status "void".
    fixed = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude) and tags.get(GPS.GPSStatus) != "V"
    return (latitude, longitude, altitude) if fixed else None


def _number(value: Any) -> float:
    """Of an EXIF tag; NaN for one that is absent or malformed."""
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return np.nan
