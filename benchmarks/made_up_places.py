"""Copy class folders of photos, giving each class a made-up place in the photos' EXIF.

python benchmarks/made_up_places.py flowers/ located/
cnnfam finetune located/ --task geolocation --out run

It shows that the place is learnt from the picture. It says nothing of locating real photos.
"""

from pathlib import Path

import numpy as np
from absl import app
from PIL import ExifTags, Image

_CITIES = [(52.37, 4.90), (35.68, 139.69), (-33.92, 18.42), (-34.60, -58.38), (49.28, -123.12)]
_SPREAD = 0.05  # degrees, or about 5 km


def main(arguments: list[str]) -> None:
    source, out, random = Path(arguments[1]), Path(arguments[2]), np.random.default_rng(0)
    photos = sorted(source.rglob("*.jpg"))
    city_of = dict(zip(sorted({photo.parent.name for photo in photos}), _CITIES, strict=False))
    for photo in photos:
        lat, lon = random.normal(city_of[photo.parent.name], _SPREAD).tolist()
        (exif := Image.Exif())[ExifTags.IFD.GPSInfo] = {
            **{1: "NS"[lat < 0], 2: (abs(lat), 0.0, 0.0)},
            **{3: "EW"[lon < 0], 4: (abs(lon), 0.0, 0.0)},
        }
        (copy := out / photo.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(photo) as image:
            image.save(copy, exif=exif, quality=95)


if __name__ == "__main__":
    app.run(main)
