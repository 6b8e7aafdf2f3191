"""Telling an annotation file's format from its start, and each format's reader."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from keras_cnnfam.data.readers.annotations import csv_files, json_files, xml_files, yolo
from keras_cnnfam.data.readers.annotations.coco import read_coco
from keras_cnnfam.data.readers.annotations.label_studio import read_label_studio
from keras_cnnfam.data.readers.annotations.labelme import read_labelme
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.image_index import ImageIndex

VOC, COCO, CVAT, YOLO = "VOC XML", "COCO JSON", "CVAT XML", "YOLO text"
LABELME, LABEL_STUDIO, CREATEML, CSV = "LabelMe JSON", "Label Studio's own", "CreateML JSON", "CSV"

# In the order in which they are preferred.
READERS: dict[str, Callable[[Sequence[Path], ImageIndex], list[Marked]]] = {
    VOC: lambda files, _: xml_files.read_voc(files),
    COCO: lambda files, _: read_coco(files),
    CVAT: lambda files, _: xml_files.read_cvat(files),
    YOLO: lambda files, index: yolo.read_yolo(files, index, None),
    LABELME: read_labelme,
    LABEL_STUDIO: lambda files, _: read_label_studio(files),
    CREATEML: lambda files, _: json_files.read_createml(files),
    CSV: csv_files.read_tables,
}

# What the start of a file shows, by its suffix. The formats that we do not read are here too.
_SIGNS = {
    ".xml": {CVAT: r"<annotations[\s>]", "LabelMe XML": "<imagesize>", VOC: r"<annotation[\s>]"},
    ".json": {
        LABEL_STUDIO: r'"(from_name|rectanglelabels|polygonlabels|lead_time|file_upload)"\s*:',
        LABELME: r'"(shapes|imageData)"\s*:',
        "VGG Image Annotator JSON": '"shape_attributes"',
        CREATEML: r'(?s)^\W*\[(?=.*"image(filename)?"\s*:).*"annotations?"\s*:'
        r'|"coordinates"\s*:\s*\{',
        COCO: r'(?s)^[^\[{]*\{.*"(images|categories|annotations)"\s*:\s*\[',
    },
    ".txt": {
        YOLO: r"(?mi)^[^\w\n]*\d+(\.0+)?([ \t,]+(-?[\d.]+(e[-+]?\d+)?|nan)){4}",
        "KITTI text": r"^[A-Za-z]\w*( -?[\d.]+){14}",
    },
    ".csv": {
        LABEL_STUDIO: r"(rectangle|polygon)labels|^(?=.*annotation_id).*lead_time",
        "VGG Image Annotator CSV": "region_shape",
    },
    ".tsv": {LABEL_STUDIO: r"(rectangle|polygon)labels|^(?=.*annotation_id).*lead_time"},
    ".record": {"TFRecord": "bbox"},
    ".tfrecord": {"TFRecord": ""},
}
_BYTES_SNIFFED, _TABLE_SNIFFED = 2**15, 4000


def format_of(file: Path) -> str | None:
    suffix = file.suffix.lower()
    if suffix not in _SIGNS or not file.is_file():
        return None
    with file.open("rb") as stream:
        head = stream.read(_BYTES_SNIFFED)
    # Every sign is ASCII, which is what is left of any encoding without its other bytes.
    start = head.replace(b"\0", b"").decode("ascii", "ignore")
    form = next((name for name, sign in _SIGNS[suffix].items() if re.search(sign, start)), None)
    is_plainly_yolo = form == YOLO and not re.search("[a-df-zA-DF-Z]", start[:_TABLE_SNIFFED])
    may_be_a_table = suffix in (".csv", ".tsv", ".txt") and form != LABEL_STUDIO
    if (
        may_be_a_table
        and not is_plainly_yolo
        and csv_files.lists_boxes(file, start[:_TABLE_SNIFFED])
    ):
        return CSV
    # Label Studio puts a notes.json of categories beside its YOLO files.
    lacks_images = len(head) < _BYTES_SNIFFED and '"images"' not in start
    return None if form == COCO and lacks_images else form
