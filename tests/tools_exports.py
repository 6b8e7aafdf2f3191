"""One data set, as each labelling tool and competition writes it.

A writer takes a folder and the scenes of each set. Those of boxes keep the classes of `COLOURS`,
and those of classes take a scene's first object for its class.
"""

import base64
import csv
import json
import shutil

import numpy as np
from pycocotools import mask as coco_masks
from shapes import coco_content, put, save_images, write_voc, write_yolo

NAMES = ["red", "blue"]


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def sized(scenes):
    """Yield each scene's name, width, height and objects."""
    for name, (pixels, objects) in scenes.items():
        yield name, pixels.shape[1], pixels.shape[0], objects


def turned(a, b, c, d):
    """Return the corner and size of the box that a quarter turn about its centre makes this one."""
    return (a + c - d + b) / 2, (b + d - c + a) / 2, d - b, c - a


# Boxes


def voc_with_a_folder_named_like_a_set(root, sets):
    for role, scenes in sets.items():
        names = list(scenes)
        for folder, part in (("test_tubes", names[:2]), ("flasks", names[2:])):
            write_voc(root / "all" / folder, {name: scenes[name] for name in part})
        put(root / f"splits/{role}.txt", "\n".join(f"/home/x/data/{name}" for name in names))


def voc_in_spanish(root, sets):
    for folder, scenes in zip(
        ("Entrenamiento", "Validación", "prueba"), sets.values(), strict=True
    ):
        write_voc(root / folder, scenes)


def cvat_coco(root, sets):
    for role, scenes in sets.items():
        save_images(root / "images" / role.title(), scenes)
        content = coco_content(scenes)
        for number, entry in enumerate(content["annotations"]):
            x, y, w, h = entry["bbox"]
            entry |= {"segmentation": [], "iscrowd": 0, "attributes": {"occluded": False}}
            if number % 2:
                entry |= {"iscrowd": 1, "segmentation": {"counts": [1, 2], "size": [9, 9]}}
            else:
                entry["attributes"]["rotation"], entry["bbox"] = 270.0, turned(x, y, x + w, y + h)
        put(root / f"annotations/instances_{role.title()}.json", json.dumps(content))


def coco_with_outlines_alone(root, sets):
    for role, scenes in sets.items():
        save_images(root / "images", scenes)
        content = coco_content(scenes)
        for number, entry in enumerate(content["annotations"]):
            (x, y, w, h), entry["bbox"] = entry["bbox"], []
            mask = np.zeros((200, 200), "uint8", order="F")
            mask[y : y + h, x : x + w] = 1
            text = {"counts": coco_masks.encode(mask)["counts"].decode(), "size": [200, 200]}
            entry["segmentation"] = text if number % 2 else [[x, y, x + w, y, x + w, y + h]]
        put(root / f"{role}.json", json.dumps(content))
    everything = {name: scene for scenes in sets.values() for name, scene in scenes.items()}
    put(root / "all.json", json.dumps(coco_content(everything)))


def cvat_xml_shapes(root, sets):
    def shape(number, label, a, b, c, d):
        x, y, w, h = turned(a, b, c, d)
        return (
            f'<box label="{label}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}" rotation="90"/>',
            f'<mask label="{label}" rle="0, 9" left="{a}" top="{b}" '
            f'width="{c - a}" height="{d - b}"/>',
            f'<ellipse label="{label}" cx="{(a + c) / 2}" cy="{(b + d) / 2}" rx="{w / 2}" '
            f'ry="{h / 2}" rotation="90"/>',
        )[number % 3]

    images = []
    for role, scenes in sets.items():
        save_images(root / "images" / role, scenes)
        for at, (name, _, _, objects) in enumerate(sized(scenes)):
            shapes = "".join(shape(at + n, *each) for n, each in enumerate(objects))
            images.append(f'<image name="{name}" subset="{role}">{shapes}</image>')
    put(root / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")


def label_studio_yolo(root, sets):
    for role, scenes in sets.items():
        write_yolo(root / role / "labels", root / role / "images", scenes)
        put(root / role / "classes.txt", "\n".join(NAMES))
        notes = {"categories": [{"id": n, "name": x} for n, x in enumerate(NAMES)], "info": {}}
        put(root / role / "notes.json", json.dumps(notes))


def yolo_lists_in_a_subfolder_and_a_stray_coco(root, sets):
    for role, scenes in sets.items():
        write_yolo(root / "labels", root / "images", scenes)
        start = {"train": "./images", "validation": "data/images", "test": "C:\\set\\images"}[role]
        put(root / f"lists/{role[:2]}.txt", "\n".join(f"{start}/{name}" for name in scenes))
    put(root / "instances_val.json", json.dumps(coco_content(sets["validation"])))
    lists = "train: lists/tr.txt\nvalidation: lists/va.txt\ntest: [lists/te.txt]"
    put(root / "data.yaml", f"{lists}\nnames: {NAMES}")


def yolo_rows(extend):
    def write(root, sets):
        for role, scenes in sets.items():
            write_yolo(root / "labels" / role, root / "images" / role, scenes)
        for file in root.rglob("*.txt"):
            rows = [line.split() for line in file.read_text().splitlines()]
            rows = [[label, *map(str, extend(*map(float, box)))] for label, *box in rows]
            file.write_text("\n".join(map(" ".join, rows)))
        put(root / "classes.txt", "\n".join(NAMES))

    write.__name__ = f"yolo_{extend.__name__}"
    return write


def score_and_track(*box):
    return *box, 0.87, 3


def visible_keypoints(x, y, w, h):
    return x, y, w, h, x, y, 2, 0, 0, 0


def plain_keypoints(x, y, w, h):
    return x, y, w, h, x - w / 9, y, x + w / 9, y + h / 9, x, y - h / 9


def corners(x, y, w, h):
    return x - w / 2, y - h / 2, x + w / 2, y - h / 2, x + w / 2, y + h / 2, x - w / 2, y + h / 2


def triangle_and_score(*box):
    return *corners(*box)[:6], 0.5


def labelme(root, sets):
    for role, scenes in sets.items():
        save_images(root / role, scenes)
        for at, (name, width, height, objects) in enumerate(sized(scenes)):
            shapes = []
            for group, (label, a, b, c, d) in enumerate(objects):
                parts = [
                    [("rectangle", [[c, b], [a, d]])],
                    [("rectangle", [[a, b], [c, b], [c, d], [a, d]])],  # X-AnyLabeling's
                    [
                        ("polygon", [[a, b], [a + 1, b], [a, d]]),
                        ("polygon", [[c, b], [c, d], [a, d]]),
                    ],
                ][at % 3]
                own = {"label": label, "group_id": group}
                shapes += [own | {"shape_type": kind, "points": points} for kind, points in parts]
            content = {"flags": {}, "shapes": shapes, "imagePath": f"..\\gone\\{name}"}
            content |= {"imageData": None, "imageWidth": width, "imageHeight": height}
            if at == 1:
                content["imageData"] = base64.b64encode((root / role / name).read_bytes()).decode()
                (root / role / name).unlink()
            put((root / role / name).with_suffix(".json"), json.dumps(content))


def _regions(width, height, objects):
    """The second box is drawn on its side, and then turned about its first corner."""
    for number, (label, a, b, c, d) in enumerate(objects):
        x, w, h, rotation = (c, d - b, c - a, 90) if number else (a, c - a, d - b, 0)
        value = {"x": 100 * x / width, "y": 100 * b / height, "rotation": rotation}
        value |= {"width": 100 * w / width, "height": 100 * h / height, "rectanglelabels": [label]}
        yield {"original_width": width, "original_height": height}, value


def label_studio_json(root, sets):
    for role, scenes in sets.items():
        save_images(root / "photos", scenes)
        tasks = [{"data": {"image": "/data/upload/1/undone.png"}, "annotations": []}]
        for name, *scene in sized(scenes):
            result = [x | {"from_name": "label", "value": value} for x, value in _regions(*scene)]
            annotations = [{"result": result}, {"result": [], "was_cancelled": True}]
            data = {"image": f"/data/upload/1/0a1b2c3d-{name}"}
            tasks.append({"annotations": annotations, "data": data})
        put(root / f"{role}.json", json.dumps(tasks))


def _short_records(scenes):
    for number, (name, *scene) in enumerate(sized(scenes), 1):
        regions = [size | value for size, value in _regions(*scene)]
        image = f"/data/local-files/?d=my%20photos/{name}"
        yield {"annotation_id": number, "image": image, "label": regions, "lead_time": 2.5}


def label_studio_json_min(root, sets):
    for role, scenes in sets.items():
        save_images(root / "my photos", scenes)
        put(root / f"{role}.json", json.dumps(list(_short_records(scenes))))


def label_studio_csv(root, sets):
    for role, scenes in sets.items():
        save_images(root / "my photos", scenes)
        records = [x | {"label": json.dumps(x["label"])} for x in _short_records(scenes)]
        write_table(root / f"{role}.csv", [records[0], *(each.values() for each in records)])


def a_box_in_a_cell(root, sets):
    for role, scenes in sets.items():
        save_images(root / role, scenes)
        rows = [["plot", "bbox", "source", "kind"]]
        for name, _, _, objects in sized(scenes):
            each = [[[a, b, c - a, d - b], "lab", x] for x, a, b, c, d in objects]
            rows += [[name[:-4], *cells] for cells in each or [["[]", "lab", ""]]]
        write_table(root / f"{role}.csv", rows)


def corners_in_a_cell(root, sets):
    rows = [["Scan", "box", "class", "split"]]
    for role, scenes in sets.items():
        save_images(root / "scans", scenes)
        for name, _, _, objects in sized(scenes):
            each = [[" ".join(map(str, box)), label] for label, *box in objects]
            rows += [[f"{name[:-4]}.dcm", *cells, role] for cells in each or [["", ""]]]
    write_table(root / "meta/boxes.csv", rows)


def records_in_a_cell(root, sets):
    for role, scenes in sets.items():
        rows = [["frame", "image_id", "video_id", "annotations"]]
        for at, (name, _, _, objects) in enumerate(sized(scenes)):
            video, frame = 2 * len(role) + at % 2, at // 2
            save_images(root / f"{role}_images/video_{video}", {f"{frame}.png": scenes[name]})
            boxes = [
                {"x": a, "y": b, "width": c - a, "height": d - b, "label": x}
                for x, a, b, c, d in objects
            ]
            rows.append([frame, f"{video}-{frame}", video, repr(boxes)])
        write_table(root / f"{role}.csv", rows)


OF_BOXES = [
    *(voc_with_a_folder_named_like_a_set, voc_in_spanish, cvat_coco, coco_with_outlines_alone),
    *(cvat_xml_shapes, label_studio_yolo, yolo_lists_in_a_subfolder_and_a_stray_coco),
    *map(yolo_rows, (score_and_track, visible_keypoints, plain_keypoints, corners)),
    yolo_rows(triangle_and_score),
    *(labelme, label_studio_json, label_studio_json_min, label_studio_csv),
    *(a_box_in_a_cell, corners_in_a_cell, records_in_a_cell),
]


# Classes


def labelled(sets):
    """Yield each scene's set, name and class, with a function that saves it as another file."""
    for role, scenes in sets.items():
        for name, (pixels, objects) in scenes.items():

            def save(file, pixels=pixels):
                save_images(file.parent, {file.name: (pixels, ())})

            yield role, name, objects[0][0], save


def folders_in_chinese(root, sets):
    for role, name, label, save in labelled(sets):
        folder = {"train": "训练集", "validation": "验证集", "test": "测试集"}[role]
        save(root / "wrapper" / folder / label / name)


def folders_in_an_unknown_word(root, sets):
    for role, name, label, save in labelled(sets):
        save(root / {"train": "lernen"}.get(role, role) / label / name)


def sets_inside_classes(root, sets):
    for role, name, label, save in labelled(sets):
        save(root / label / role / name)


def classes_in_names(root, sets):
    for number, (role, _, label, save) in enumerate(labelled(sets)):
        save(root / role / role / f"{label}.{number}.png")


def masks_beside_photos(root, sets):
    for number, (role, name, label, _) in enumerate(labelled(sets)):
        pixels, (_, a, b, c, d) = sets[role][name][0], sets[role][name][1][0]
        mask = np.zeros_like(pixels)
        mask[b:d, a:c] = 255
        twin = (f"{name[:-4]}_mask_1.png", f"masks/{name}", f"{name[:-4]}.bmp", f"m_{name}")
        save_images(root / role / label / "masks", {})
        save_images(root / role / label, {name: (pixels, ()), twin[number % 4]: (mask, ())})


def folders_with_lists(root, sets):
    for _, name, label, save in labelled(sets):
        save(root / "images" / label / name)
    for role, scenes in sets.items():
        lines = (f"{objects[0][0]}/{name[:-4]} 1" for name, (_, objects) in scenes.items())
        put(root / f"meta/{role}_list.txt", "\n".join(lines))


def a_table_beside_a_few_boxes(root, sets):
    ids_in_parts(root, sets)
    write_table(
        root / "BBox.csv", [["Image Index", "x", "y", "w", "h"], ["ISIC_00001", 1, 1, 9, 9]]
    )


def roboflow_classes(root, sets):
    for role, scenes in sets.items():
        save_images(root / role, scenes)
        names = NAMES[:: 1 if role == "train" else -1]
        rows = [[x, *(int(y == each[1][0][0]) for y in names)] for x, each in scenes.items()]
        lines = (", ".join(map(str, row)) for row in [["filename", *names], *rows])
        put(root / role / "_classes.csv", "\n".join(lines))
    put(root / "README.roboflow.txt", "Exported.")


def numbered_alike_in_each_set(root, sets):
    rows = {role: [["", "id", "label"]] for role in sets}
    for role, _, label, save in labelled(sets):
        number = len(rows[role])
        save(root / f"{role}_images/{number}.png")
        rows[role].append([number, number, label])
    for role in sets:
        write_table(root / f"{role}.csv", rows[role])
    write_table(root / "sample_submission.csv", [["id", "label"], [1, "red"]])


def ids_in_parts(root, sets):
    rows = [["Image Index", "Finding Labels", "Age", "Usage"]]
    for number, (role, _, label, save) in enumerate(labelled(sets)):
        save(root / f"images_00{number % 2}/images/ISIC_{number:05}.png")
        rows.append([f"{number}.0", label, 1000 + number, role])
    write_table(root / "Data_Entry.csv", rows)
    write_table(root / "pixels.csv", [["p0", "p1"], [700, 800]])


def paths_of_another_machine(root, sets):
    rows = [["Path", "label", "split"]]
    for number, (role, _, label, save) in enumerate(labelled(sets)):
        save(root / f"jpeg/patient{number}/View.png")
        rows.append([f"D:\\export\\dicom\\patient{number}\\view.dcm", label, role])
    write_table(root / "csv/cases.csv", rows)


def names_that_another_column_tells_apart(root, sets):
    rows = [["case", "image", "label", "set"]]
    for number, (role, _, label, save) in enumerate(labelled(sets)):
        save(root / f"images/case{number // 5}/{number % 5}.png")
        rows.append([f"case{number // 5}", f"{number % 5}.png", label, role])
    write_table(root / "labels.csv", rows)


def a_folder_a_study(root, sets):
    rows = [["study", "label", "set"]]
    for number, (role, _, label, save) in enumerate(labelled(sets)):
        save(root / f"images/study{number}/series/view.png")
        rows.append([f"images/study{number}/", label, role])
    write_table(root / "studies.csv", rows)


def label_studio_choices(root, sets):
    tasks = {role: [] for role in sets}
    for role, name, label, save in labelled(sets):
        save(root / "images" / name)
        result = [{"from_name": "choice", "type": "choices", "value": {"choices": [label]}}]
        data = {"image": f"https://bucket.example/{name}?signature=a.b"}
        tasks[role].append({"annotations": [{"result": result}], "data": data})
    for role in sets:
        put(root / f"{role}.json", json.dumps(tasks[role]))


def cvat_tags(root, sets):
    images = []
    for role, name, label, save in labelled(sets):
        save(root / "images" / name)
        images.append(f'<image name="{name}" subset="{role}"><tag label="{label}"/></image>')
    put(root / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")


OF_CLASSES = [
    *(folders_in_chinese, folders_in_an_unknown_word, sets_inside_classes, classes_in_names),
    *(masks_beside_photos, roboflow_classes, numbered_alike_in_each_set, ids_in_parts),
    *(paths_of_another_machine, names_that_another_column_tells_apart, a_folder_a_study),
    *(label_studio_choices, cvat_tags, folders_with_lists, a_table_beside_a_few_boxes),
]


def packed(root, form):
    """Return an archive of the folder, which it holds under its own name; or else the folder."""
    return shutil.make_archive(root, form, root.parent, root.name) if form else root
