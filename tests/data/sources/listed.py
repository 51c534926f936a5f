"""Listings of datasets whose image files are empty, since listing decodes none."""

from types import SimpleNamespace

from foretrain.data.sources.options import Options
from foretrain.data.sources.read import read_source
from foretrain.data.splits import role_of
from tests.data.made import write

PETS = ["cat", "dog", "fox"]


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def touch(root, images, files=None):
    return write(root, dict.fromkeys(images, b"") | (files or {}))


def plain(split):
    return role.value.replace("validation", "val") if (role := role_of(split)) else split


def read(source, **options):
    listing = read_source(source, None, Options(**options))
    names = [listing.store.name(row) for row in range(len(listing.labels))]
    return SimpleNamespace(
        listing=listing,
        count=len(names),
        rows=dict(zip(names, zip(listing.labels, map(plain, listing.splits), strict=True), strict=True)),
        groups=listing.groups and dict(zip(names, listing.groups.names, strict=True)),
        origin=listing.origin,
        said=" ".join(finding.message for finding in listing.findings),
        warnings=" ".join(finding.message for finding in listing.findings if finding.warning),
        skipped={each.path: each.reason for each in listing.skipped},
    )
