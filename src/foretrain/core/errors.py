"""The error that users are meant to see."""

import re

# A command in backticks, or a name in quotes, stays as it is.
_FLAG = re.compile(r"`[^`]*`|'[^'\s]*'|(?<![^\s(])--(no-)?([a-z]+(?:-[a-z]+)*)(?![\w/]|\.\w)")


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the remedy.

    Messages are written with the command's flags, and `message` keeps them so. A Python caller reads the
    keyword arguments in their place: `max_macs` for --max-macs, and `flip=False` for --no-flip.
    """

    @property
    def message(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, self.message)


class DownloadError(InputError):
    """A pretrained net's weights are not on this machine, and cannot be fetched."""


def _as_keyword(match: re.Match[str]) -> str:
    negated, flag = match.groups()
    return match[0] if flag is None else f"`{flag.replace('-', '_')}{'=False' if negated else ''}`"
