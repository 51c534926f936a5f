"""Small pieces of the sentences in findings and refusals."""

from collections.abc import Iterable

from foretrain.core import words

LAYOUTS = """The accepted layouts are:
  pets/cat/1.jpg, pets/dog/2.jpg                 a folder for each class
  pets/train/cat/1.jpg, pets/test/cat/3.jpg      the same, in split folders
  labels.csv beside the images                   columns of file and label, and optionally split
  Parquet with an image column, .npz with x_train and y_train, MNIST's IDX or CIFAR's binary files
  any of these in a ZIP or tar"""


def counted(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """In quotes, since classes and columns are often named by ordinary words."""
    return words.listed((f"'{name}'" for name in names), most)
