"""The images that the user should look at: doubtful labels, and near copies across the sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.files import replacing
from keras_cnnfam._support.own_tables import replacing_table
from keras_cnnfam._support.tables import write_csv
from keras_cnnfam.data.split import Split
from keras_cnnfam.data.splits import kin
from keras_cnnfam.tasks import pages, pictures
from keras_cnnfam.tasks.scoring import Doubts
from keras_cnnfam.training.run_folder import RunFolder


class Place(NamedTuple):
    """An image, by its set's role and its position there."""

    role: str
    position: int


@dataclass(frozen=True)
class Review:
    splits: dict[str, Split]
    places: Sequence[Place]  # of the `doubts`
    doubts: Doubts | None
    has_test_set: bool

    def copies(self) -> list[tuple[Place, Place]]:
        """Return each test image that is a near copy of a training image, with that image."""
        test, found = self.splits["test"], dict[int, Place]()
        for role in ("validation", "training") if self.has_test_set else ():
            if role in self.splits:
                originals = kin.originals(test, self.splits[role])
                found |= {at: Place(role, other) for at, other in originals.items()}
        return [(Place("test", at), found[at]) for at in sorted(found)]

    def write(self, folder: RunFolder) -> None:
        doubtful = None
        doubts = self.doubts
        if doubts:
            ranked = np.argsort(-doubts.amounts, kind="stable").tolist()
            rows = (
                (self.name(self.places[x]), *doubts.describe(x), round(float(doubts.amounts[x]), 4))
                for x in ranked
            )
            with replacing_table(folder.doubtful_labels) as draft:
                write_csv(draft, ("image", "label", "predicted", "doubt"), rows)
            kins = {role: split.kin() for role, split in self.splits.items()}
            groups = np.array([kins[role][position] for role, position in self.places])
            shown = pictures.to_show(groups, [at for at in ranked if doubts.amounts[at] > 0.5])
            captions = [
                [*map("{} {}".format, ("Labelled", "Looks like"), doubts.describe(at))]
                for at in shown
            ]
            doubtful = self._cases([self.places[at] for at in shown], captions)
        found = self.copies()
        if found:
            pairs = ((self.name(x), x.role, self.name(y)) for x, y in found)
            with replacing_table(folder.near_copies) as draft:
                write_csv(draft, ("image", "set", "training image"), pairs)
        places = [place for pair in found for place in pair][: pictures.CASES_SHOWN]
        copies = self._cases(places, [[f"In the {place.role} set"] for place in places])
        with replacing(folder.review) as draft:
            page = pages.render("review.html.jinja", doubtful=doubtful, copies=copies)
            draft.write_text(page, "utf-8", errors="backslashreplace")

    def name(self, place: Place) -> str:
        return self.splits[place.role].describe(place.position)

    def _cases(self, places: list[Place], captions: list[list[str]]) -> list[pictures.Case]:
        cases: dict[int, pictures.Case] = {}
        for role in {place.role for place in places}:
            own = [at for at, place in enumerate(places) if place.role == role]
            positions, lines = [places[at].position for at in own], [captions[at] for at in own]
            cases |= dict(
                zip(own, pictures.cases(self.splits[role], positions, lines), strict=True)
            )
        return [cases[at] for at in range(len(places))]
