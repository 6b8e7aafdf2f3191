"""Which set each annotated image is in: training, validation or test."""

from collections import defaultdict
from pathlib import Path

from keras_cnnfam.data.account import leave_out
from keras_cnnfam.data.readers.annotations.marks import Marked
from keras_cnnfam.data.readers.annotations.set_lists import listed_roles
from keras_cnnfam.data.readers.image_index import ImageIndex
from keras_cnnfam.data.readers.roles import roles_in


def with_roles(found: list[Marked], index: ImageIndex, is_one_file: bool) -> list[Marked]:
    """Give each image its set.

    The annotations' own word decides; or else their paths, or their images'; or else lists.
    """
    if any(marked.role for marked in found):
        return found
    found = _by_paths(found, index.root, is_one_file)
    if is_one_file or len({marked.role for marked in found}) > 1:
        return found
    roles = listed_roles(index)
    if not any(marked.image in roles for marked in found):
        return found
    for marked in found:
        marked.role = roles.get(marked.image)
    leave_out("In no list of a split", [each.image for each in found if not each.role], "image(s)")
    return [marked for marked in found if marked.role]


def _by_paths(found: list[Marked], root: Path, is_one_file: bool) -> list[Marked]:
    def folders(file: Path) -> tuple[str, ...]:
        is_inside = file.parts[: len(root.parts)] == root.parts
        return file.parts[len(root.parts) : -1] if is_inside else ()

    # The name of one image's own file says nothing of its set.
    stems = [x.origin.stem if x.origin.stem != (x.image or x.origin).stem else "" for x in found]
    own = [
        () if is_one_file else (*folders(x.origin), y) for x, y in zip(found, stems, strict=True)
    ]
    inside = [folders(marked.image or marked.origin) for marked in found]
    roles = roles_in({name for names in {*own, *inside} for name in names}, set(stems) - {""})

    def role_in(names: tuple[str, ...]) -> str | None:
        return next((roles[name] for name in reversed(names) if name in roles), None)

    in_a_set, of_all = set(), defaultdict(set)
    for marked, by_origin, by_image in zip(found, own, inside, strict=True):
        marked.role = role_in(by_origin) or role_in(by_image)
        if role_in(by_origin):
            in_a_set.add(marked.image)
        else:
            of_all[marked.origin].add(marked.image)
    # A file of all the images may lie beside those that it was split into.
    wholes = {origin for origin, images in of_all.items() if images <= in_a_set}
    leave_out("Its images are all in the files of the sets", sorted(wholes))
    return [marked for marked in found if marked.origin not in wholes]
