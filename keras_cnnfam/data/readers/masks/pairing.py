"""Which of a folder's images are masks, and which photo each one is of."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.account import count_and_list, leave_out, note_left_out
from keras_cnnfam.data.listing import Entry, files_under
from keras_cnnfam.data.pillow_decoding import has_image_suffix
from keras_cnnfam.data.readers.annotations.set_lists import listed_roles
from keras_cnnfam.data.readers.image_index import ImageIndex, stem_of
from keras_cnnfam.data.readers.masks.pictures import flatness_of
from keras_cnnfam.data.readers.roles import role_named_by, roles_in

_OF_MASKS = re.compile(
    r"ground.?truths?|segmentations?|annot(at(ions?|ed))?|trimaps?|masks?|label(l?ed|s)?|gtfine"
    r"|(?<![a-z])(gts?|segs?|anns?|lbls?|l|targets?)(?![a-z])"
)
# Of several pictures of one photo's labels, these are not the one of classes.
_OF_OTHER_PICTURES = re.compile(r"objects?|instances?|colou?r|overlays?|visuali[sz]ations?|viz")
_OF_LAYOUT = re.compile(r"leftimg8bit|jpeg|images?|imgs?|photos?|class|ids|(?<![a-z])(dir|sat|rgb)")
_LOSSY = (".jpg", ".jpeg")
_MOSTLY, _SAMPLED, _FLAT = 0.9, 3, 0.75


def _plain(name: str) -> str:
    """Return a name without what it says of masks and layouts."""
    for words in (_OF_MASKS, _OF_OTHER_PICTURES, _OF_LAYOUT):
        name = words.sub(" ", name)
    return " ".join(re.findall(r"[^\W_]+", name))


class Pairs:
    """`masks` has each photo's, the likeliest first. `rest` has the images that have no partner."""

    def __init__(self, root: Path) -> None:
        self.root = root
        images = [file for file in files_under(root) if has_image_suffix(file)]
        self._folders = {x: x.relative_to(root).parts for x in {file.parent for file in images}}
        plain = {x: _plain(" ".join(parts).casefold()) for x, parts in self._folders.items()}
        stems = {file: _plain(stem_of(file.name)) for file in images}
        self.masks = self._paired(images, lambda file: (plain[file.parent], stems[file]))
        self.is_in_classes = len({plain[x.parent] for x in self.masks}) > len(self._sets())
        if not self.masks:  # The folders may have any names, such as raw and drawn.
            roles = {x: role_named_by(name.split()) for x, name in plain.items()}
            self.masks = self._paired(images, lambda file: (roles[file.parent], stems[file]), 2)
        used = {*self.masks, *(mask for each in self.masks.values() for mask in each)}
        self.rest = [file for file in images if file not in used]

    def are_of_most_photos(self) -> bool:
        least = _MOSTLY if self.is_in_classes else 0.5
        return len(self.masks) >= max(1, least * (len(self.masks) + len(self._unmasked())))

    def look_flat(self) -> bool:
        tried = list(self.masks.items())[:: 1 + len(self.masks) // _SAMPLED]
        return all(flatness_of(x[0]) > max(_FLAT, flatness_of(photo)) for photo, x in tried)

    def entries(self, skips: bool) -> list[Entry]:
        """Return the photos, with their masks as targets. `skips` leaves out those without one."""
        index, roles = ImageIndex(self.root), self._roles()
        unmasked = self._unmasked()
        leave_out("Masks of no photo", sorted(set(self.rest) - set(unmasked)))
        index.images = [*self.masks, *unmasked]
        listed = listed_roles(index, for_masks=True) if len(self._sets()) == 1 else {}
        if listed:
            leave_out("In no list of a split", [x for x in index.images if x not in listed])
            unmasked = [photo for photo in unmasked if photo in listed]
        filled = {photo.parent for photo in self.masks}
        lacking = [str(photo) for photo in unmasked if photo.parent in filled]
        if lacking and not skips:
            raise UsageError(
                f"There is no mask for {count_and_list(lacking, 'photo(s)')}. Give each one, blank "
                "if it shows nothing, or go on without them by --skip_unreadable."
            )
        leave_out("No mask", unmasked, "photo(s)")
        return [
            Entry(photo, self._one_mask(photo), listed.get(photo) or roles[photo.parent])
            for photo in self.masks
            if not listed or photo in listed
        ]

    def _one_mask(self, photo: Path) -> Path:
        mask, *others = self.masks[photo]
        if others and self._rank(others[0]) == self._rank(mask):
            raise UsageError(
                f"{photo} has the masks {mask} and {others[0]}. Pass one over by --exclude."
            )
        if mask.suffix.lower() in _LOSSY:
            raise UsageError(f"The mask {mask} is a JPEG, which blurs its values. Save it as PNG.")
        note_left_out("Other pictures of a photo's labels", others)
        return mask

    def _roles(self) -> dict[Path, str]:
        folders = {x: self._folders[x] for x in {photo.parent for photo in self.masks}}
        named = roles_in({name for parts in folders.values() for name in parts})
        found = {x: [named[y] for y in parts if y in named] for x, parts in folders.items()}
        roles = {folder: each[-1] if each else "train" for folder, each in found.items()}
        return roles if len(set(roles.values())) > 1 else dict.fromkeys(roles, "train")

    def _sets(self) -> set[str]:
        return set(self._roles().values())

    def _paired(
        self, images: list[Path], key: Callable[[Path], object], most: int = 8
    ) -> dict[Path, list[Path]]:
        namesakes, pairs = defaultdict(list), {}
        for file in images:
            namesakes[key(file)].append(file)
        is_swapped: dict[object, bool] = {}  # by the folders, where names do not tell
        for files in (each for each in namesakes.values() if 1 < len(each) <= most):
            photo, *masks = sorted(files, key=self._signs)
            if self._signs(photo) == self._signs(masks[0]):
                if photo.suffix.lower() in _LOSSY:
                    continue  # These are two photos.
                habit = photo.parent, masks[0].parent, photo.suffix, masks[0].suffix
                if habit not in is_swapped:
                    is_swapped[habit] = flatness_of(photo) > flatness_of(masks[0])
                if is_swapped[habit]:
                    photo, masks[0] = masks[0], photo
            pairs[photo] = sorted(masks, key=self._rank)
        return pairs

    def _name(self, file: Path) -> str:
        return "/".join((*self._folders[file.parent], file.stem)).casefold()

    def _signs(self, file: Path) -> tuple[int, bool]:
        """Return how much a file's name says that it is a mask."""
        return len(_OF_MASKS.findall(self._name(file))), file.suffix.lower() not in _LOSSY

    def _rank(self, mask: Path) -> tuple[int, bool]:
        return len(_OF_OTHER_PICTURES.findall(self._name(mask))), mask.suffix.lower() in _LOSSY

    def _unmasked(self) -> list[Path]:
        """Return the rest, less any that is named as the masks are, and not as the photos."""
        photos = set(map(self._signs, self.masks))
        masks = {self._signs(mask) for each in self.masks.values() for mask in each} - photos
        return [file for file in self.rest if self._signs(file) not in masks]
