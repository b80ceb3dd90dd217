"""The people whom the classes can spare for heldout/."""

from collections import defaultdict

import numpy as np

from egsflow.corpus.arrays import Rows
from egsflow.plan.people import Integers, Mask

# A class needs one person to train on, and would like another to validate on.
_PEOPLE_TO_KEEP = (2, 1)


class ClassReserve:
    """`classes` and `speakers` have an item for each utterance; `people`, for each speaker id."""

    def __init__(self, classes: Integers, speakers: Integers, people: Integers) -> None:
        self._people = people
        num_classes = int(classes.max()) + 1
        pairs = np.unique(people[speakers].astype(np.int64) * num_classes + classes)
        self._num_people = np.bincount(pairs % num_classes)
        self._classes_of: dict[int, list[int]] = defaultdict(list)
        for pair in pairs.tolist():
            person, class_number = divmod(pair, num_classes)
            self._classes_of[person].append(class_number)

    def spared(self, candidates: Rows, is_settled: Mask, wanted: int) -> Rows:
        """The first `wanted` speakers that can go, or fewer. Those that are settled always can."""
        people_left = self._num_people.copy()
        classes_of = dict(self._classes_of)
        is_taken = np.zeros(len(candidates), bool)
        num_taken = 0
        for fewest in _PEOPLE_TO_KEEP:
            for index in np.flatnonzero(~is_taken).tolist():
                if num_taken == wanted:
                    break
                person = int(self._people[candidates[index]])
                classes = classes_of[person]
                if is_settled[index] or (people_left[classes] > fewest).all():
                    is_taken[index] = True
                    num_taken += 1
                    people_left[classes] -= 1
                    classes_of[person] = []  # Another id of theirs costs nothing more.
        return candidates[is_taken]
