"""The page of `foretrain check`."""

from collections.abc import Iterator

from foretrain.core.text import counted
from foretrain.data.check import Check, CopyGroup
from foretrain.report.page import Block, Gallery, Heading, Page, Paragraph, Table, view

_LISTED = 1000  # rows of a table in the report; JSON has them all
_LISTED_COPIES = 3


@view.register
def _check(result: Check) -> Page:
    return Page(
        f"Check of {result.name}",
        [*_contents(result), *_skipped(result), *_copies(result), *_findings(result), *_clean(result)],
    )


def _contents(result: Check) -> Iterator[Block]:
    summary = result.dataset
    yield Table(
        (),
        [
            ("Read as", result.layout),
            ("Images", f"{summary.n_train:,} train, {summary.n_test:,} test, in {summary.classes:,} classes"),
            ("Size", f"typically {result.native_side:,} px on the shorter side"),
            ("Resized", f"{result.preprocessing.resize}; to 32 px for this check"),
            ("Skipped", f"{len(result.skipped):,}"),
            ("Leaked", f"{counted(result.leaked, 'test image')} with a copy in train"),
        ],
    )
    rows = [(each.name, f"{each.n_train:,}", f"{each.n_test:,}") for each in result.class_counts]
    yield Table(("Class", "Train", "Test"), rows, terminal_rows=25)
    shown = len(result.class_pictures)
    yield Gallery(f"One image from each of {shown} classes, at 32 px", result.class_pictures)


def _skipped(result: Check) -> Iterator[Block]:
    if result.skipped:
        yield Heading("Skipped")
        yield Table(("File", "Cause"), [(each.path, each.reason) for each in result.skipped[:_LISTED]])
        yield from _pointer(len(result.skipped), 20, "skipped files")


def _copies(result: Check) -> Iterator[Block]:
    yield Heading("Copies")
    if not result.copy_groups and not result.leaked:
        yield Paragraph("No copies were found.")
        return
    counts = {
        "Repeats within train": result.copies.within_train,
        "Repeats within test": result.copies.within_test,
        "Test images also in train": result.copies.across_splits,
        "Images also in another class": result.copies.across_classes,
    }
    yield Table(
        ("", "Exact", "Near or augmented"),
        [(name, f"{n.exact:,}", f"{n.near:,}") for name, n in counts.items()],
    )
    rows = [_group_row(number, group) for number, group in enumerate(result.copy_groups[:_LISTED], 1)]
    yield Gallery("Two images from each of the first sets of copies", result.copy_pictures)
    yield Table(("#", "Kind", "Images"), rows, terminal_rows=5)
    yield from _pointer(len(result.copy_groups), 5, "sets of copies")


def _group_row(number: int, group: CopyGroup) -> tuple[str, str, str]:
    kinds = ["exact" if group.exact else "near"]
    kinds += ["across classes"] * group.across_classes + ["across splits"] * group.across_splits
    # One from each class and split comes first, so that the few shown explain the kind.
    varied = {(member.label, member.split): member for member in reversed(group.images)}.values()
    shown = list(dict.fromkeys([*reversed(varied), *group.images]))[:_LISTED_COPIES]
    lines = [f"{member.path} ({member.label}, {member.split})" for member in shown]
    if more := len(group.images) - len(shown):
        lines.append(f"and {more:,} more")
    return str(number), ",\n".join(kinds), ",\n".join(lines)


def _pointer(count: int, shown: int, things: str) -> Iterator[Block]:
    if count > shown:
        yield Paragraph(f"--json lists all {count:,} {things}.")


def _clean(result: Check) -> Iterator[Block]:
    if not (clean := result.clean):
        return
    yield Heading("Clean table")
    split = f"{counted(clean.moved, 'test image')} moved to train, to join a copy or a group there"
    yield Table(
        (),
        [
            ("Wrote", clean.path),
            ("Images", f"{clean.n_train:,} train, {clean.n_test:,} test"),
            (
                "Split",
                "a new test set was held out, since most of the old one leaked" if clean.new_split else split,
            ),
            (
                "Left out",
                f"{counted(clean.repeats, 'exact repeat')}, and {clean.conflicts:,} with conflicting labels",
            ),
        ],
    )


def _findings(result: Check) -> Iterator[Block]:
    if result.findings:
        yield Heading("Findings")
        yield from result.findings
