"""timm's nets: their names, their weights, and the classifier that foretrain makes of one."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.nets.hub import hub_weights

_LARGEST_DEFAULT_SIDE = 224
_RESIZABLE = "vit_", "deit", "eva", "beit", "swin"
_MOST_DEPTH_FEATURES = 9216  # solving the head takes time in the cube of their number
_LEAST_VARIANCE = 1e-12  # keeps the gradient of a flat channel's deviation finite


class Classifier(nn.Module):
    """A headless timm net under a linear head, which reads its last layer and several depths.

    A depth gives each channel's mean and deviation over the image. Early ones tell most where the images are
    unlike those that the net was pretrained on.
    """

    depths: Tensor

    def __init__(self, backbone: Any, side: int, classes: int) -> None:
        super().__init__()
        self.backbone, self.side, self.classes = backbone.eval(), side, classes
        try:
            channels = [depth.shape[1] for depth in self._blank_pass(self._all_depths)[1]]
        except (
            AttributeError,
            TypeError,
            ValueError,
            RuntimeError,
            AssertionError,
        ):  # not every net shows them
            channels = []
        stride = max(1, -(-2 * sum(channels) // _MOST_DEPTH_FEATURES))
        self._read(list(range(len(channels)))[::-stride][::-1])
        self.register_load_state_dict_pre_hook(Classifier._read_as_stored)

    def features(self, images: Tensor) -> Tensor:
        return torch.cat(self._blocks(images), 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def _all_depths(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self.backbone.forward_intermediates(images, norm=True)

    def _blocks(self, images: Tensor) -> list[Tensor]:
        if not self._depths:
            return [self.backbone(images)]
        last, depths = self._all_depths(images)
        blocks = [self.backbone.forward_head(last)]
        for depth in (depths[index] for index in self._depths):
            mean = depth.mean((2, 3), keepdim=True)  # two means are several times faster than `std` on a CPU
            blocks += [mean.flatten(1), ((depth - mean).square().mean((2, 3)) + _LEAST_VARIANCE).sqrt()]
        return blocks

    def _read(self, depths: list[int]) -> None:
        self._depths = depths
        self.register_buffer("depths", torch.tensor(depths, dtype=torch.int64))
        try:
            self.widths = [block.shape[1] for block in self._blank_pass(self._blocks)]
        except (RuntimeError, AssertionError, ValueError) as error:
            raise _wrong_side(self.side, error) from error
        self.head = nn.Linear(sum(self.widths), self.classes)

    def _read_as_stored(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """A later timm may show depths that a stored head was not solved on."""
        if (stored := state.get(f"{prefix}depths", self.depths).tolist()) != self._depths:
            self._read(stored)

    @torch.no_grad()
    def _blank_pass(self, forward: Any) -> Any:
        return forward(torch.zeros(1, 3, self.side, self.side))


def full_name(name: str, *, published: bool) -> str:
    """timm's name with the tag of its weights. Unless `published`, a net that has none will do."""
    name = name.strip().lower()
    known = timm.list_pretrained()
    if name in known:
        return name
    if "." not in name and timm.is_model(name):
        if (default := f"{name}.{getattr(timm.get_pretrained_cfg(name), 'tag', '')}") in known:
            return default
        if not published:
            return name
        raise InputError(
            f"timm publishes no weights for {name}. Give some with --weights, or choose another net."
        )
    close = get_close_matches(name, known, 3, 0.5)
    hint = f"The nearest names are {listed(close)}." if close else "`timm.list_pretrained()` gives the names."
    raise InputError(f"timm has no pretrained net named {name!r}. {hint}")


def native_side(name: str) -> int:
    """The size that the net was trained at, but no more than is usual if it can take less."""
    native = _settings(name).input_size[-1]
    if native > _LARGEST_DEFAULT_SIDE and _takes_any_side(name):
        return _LARGEST_DEFAULT_SIDE
    return native


def _takes_any_side(name: str) -> bool:
    """Of the nets that are built for one size, only these families resize their pretrained weights."""
    settings = _settings(name)
    if settings.fixed_input_size:
        return name.startswith(_RESIZABLE)
    return max(settings.min_input_size or [0]) <= _LARGEST_DEFAULT_SIDE


def pixel_statistics(name: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation that the net expects of each channel, on pixels from 0 to 255."""
    settings = _settings(name)
    return tuple(255 * value for value in settings.mean), tuple(255 * value for value in settings.std)


def create_backbone(name: str, side: int, weights: Path | None = None, *, headless: bool = True) -> nn.Module:
    """In evaluation mode, with the `weights` of a safetensors file, or else random ones."""
    if not timm.is_model(name):
        raise InputError(f"This version of timm has no net named {name!r}. Upgrade timm.")
    if not weights:
        name = name.split(".")[0] if name not in timm.list_pretrained() else name  # a tag may be retired
    options: dict[str, Any] = {}
    if _settings(name).fixed_input_size:
        options["img_size"] = side
    if name.startswith("fbnetc_100"):
        options["bn_eps"] = (
            1e-3  # timm sets it only when it loads weights, and a saved model is built without
        )
    state = _read_weights(weights) if weights else {}

    def create(**more: Any) -> Any:
        overlay = {"state_dict": dict(state)}
        with torch.random.fork_rng([]):
            return timm.create_model(
                name, pretrained=bool(weights), pretrained_cfg_overlay=overlay, **options, **more
            )

    try:
        net = create(num_classes=0) if headless else create()
    except (RuntimeError, AssertionError, LookupError, ValueError) as error:
        if not weights:
            raise _wrong_side(side, error) from error
        raise InputError(
            f"{name} cannot be built at {side} px from {weights}: {str(error)[:200]}. Check that the weights "
            f"are this net's, or try its own size, @{_settings(name).input_size[-1]}."
        ) from error
    # Without its head, timm leaves what a file lacks at random. With it, timm is strict, after renaming keys.
    missing = [
        key for key, tensor in net.state_dict().items() if key not in state and tensor.is_floating_point()
    ]
    if weights and missing:
        try:
            create()
        except RuntimeError as error:
            raise InputError(
                f"{weights} does not fit {name}: it lacks {listed(missing, 3)}. Give that net's weights."
            ) from error
    net.pretrained_cfg.pop("state_dict", None)  # a second copy of every weight
    return net.eval()


def published_weights(name: str) -> Path:
    settings = _settings(name)
    is_open_clip = "open_clip" in (settings.hf_hub_filename or "")
    file = f"{'open_clip_' if is_open_clip else ''}model.safetensors"
    return hub_weights(settings.hf_hub_id or f"timm/{name}", file)


def _settings(name: str) -> Any:
    return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}). foretrain reads no pickled weights: convert "
            "those with `safetensors.torch.save_file(net.state_dict(), FILE)`."
        ) from error


def _wrong_side(side: int, error: Exception) -> InputError:
    return InputError(
        f"This net cannot take images of {side} px ({str(error)[:200]}). Give another size after @."
    )
