"""Weights from the Hugging Face Hub. This needs no torch, so a failed download can be reported at once."""

from pathlib import Path

from foretrain.core.errors import DownloadError
from foretrain.core.overrides import overridden

_ANSWER_SECONDS = 3


def hub_weights(repository: str, file: str = "model.safetensors") -> Path:
    """The file in the Hugging Face cache. The network is used only if it is not there yet."""
    import huggingface_hub as hub

    if found := _downloaded(repository, file):
        return found
    try:
        with overridden(hub.constants, "HF_HUB_DISABLE_TELEMETRY", True):
            # The download alone would retry for minutes where nothing answers.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, file), timeout=_ANSWER_SECONDS)
            return Path(hub.hf_hub_download(repository, file, etag_timeout=_ANSWER_SECONDS))
    except Exception as error:  # the Hub's client and its HTTP library share no narrower base
        raise DownloadError(
            f"Cannot download the weights of {repository} ({type(error).__name__}). On a machine that "
            f"reaches the Hugging Face Hub, run `hf download {repository} {file}`. Then copy its "
            "~/.cache/huggingface here, or give `train` that file with --weights."
        ) from error


def _downloaded(repository: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, file)
    return Path(found) if isinstance(found, str) else None
