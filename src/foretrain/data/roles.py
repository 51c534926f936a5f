"""What a split's name says that it is for."""

import re
from enum import Enum
from functools import lru_cache


class Role(Enum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    OTHER = "other"  # a split all the same, but neither trained nor tested on


_WORDS = {
    Role.TRAIN: "train|training|trainval|trn",
    Role.VALIDATION: "val|valid|validate|validation|dev|eval|evaluation",
    Role.TEST: "test|testing|t10k|holdout",
    Role.OTHER: "pred|predict|predictions?|unlabell?ed|unsupervised|unused|extra",
}
_PATTERNS = {role: re.compile(f"(?:{words})(?:set|data|images)?") for role, words in _WORDS.items()}


def words_of(name: str) -> list[str]:
    """'seg_train2' and 'segTrain' both give seg and train."""
    return re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role | None:
    words = words_of(name)
    roles = [role for role, pattern in _PATTERNS.items() if any(map(pattern.fullmatch, words))]
    return None if not roles or {Role.TRAIN, Role.TEST} <= set(roles) else roles[0]


def is_for_training(split: str) -> bool:
    """Only the other splits may come without labels."""
    return role_of(split) in (Role.TRAIN, None)


def is_only_a_split_name(name: str) -> bool:
    """True of 'Training', but not of 'bullet train'."""
    return role_of(name) is not None and len(words_of(name)) == 1


def split_in(path: str) -> str:
    """The split that a file's name, or else its nearest folder, puts it in."""
    return next((role.value for part in reversed(path.split("/")) if (role := role_of(part))), "")
