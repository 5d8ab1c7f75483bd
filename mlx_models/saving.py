"""Writes a quantized copy of a model, in mlx-community's layout, without ever holding the model."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import mlx.core as mx

from mlx_models.errors import ModelError
from mlx_models.folder import ModelFolder, Weights
from mlx_models.loading import load_processor, needed_weights, open_network, read_one_by_one
from mlx_models.progress import Progress, silent
from mlx_models.quantizing import Quantization

SHARD_BYTES = 256 * 2**20  # a shard waits in memory until it is full
_CARRIED_OVER = (".json", ".jinja", ".model", ".tiktoken", ".txt", ".md", "")  # data, and never code


def quantize(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    bits: int,
    group_size: int = 64,
    quantize_towers: bool = False,
    name: str | None = None,
    progress: Progress = silent,
) -> None:
    """Write a quantized copy of the model at `path` to `out`.

    `out` must be absent or empty. It appears whole or not at all; the work is done in `.OUT.partial`.
    """
    quantization = Quantization(bits, group_size, quantize_towers)
    folder = ModelFolder(path, name)
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ModelError(f"{out} already exists. Delete it, or choose another folder.")
    if any(tensor.endswith(".scales") for tensor in folder.tensor_names):
        raise ModelError(f"{folder.name} is already quantized. Start from its original.")
    network, weights = open_network(folder)
    processor = load_processor(path, name=name) if folder.family.processor else None
    if processor and not (processor.sees_pictures or processor.hears):
        network.drop_media()
    plan = quantization.plan(network)
    if not plan:
        raise ModelError(
            f"No layer of {folder.name} divides into groups of {group_size}. Try a smaller group size."
        )
    network.select_layers(range(network.layer_count))
    needed_weights(folder, network, weights)  # layers that we never run are copied too: other tools want them

    shared = {"group_size": group_size, "bits": bits}
    exceptions = {
        network.saved_name(module): settings for module, settings in plan.items() if settings != shared
    }
    settings = {**shared, "mode": "affine", **exceptions}
    try:
        with _staged(out.absolute()) as staging:
            for file in folder.path.glob("[!.]*"):
                if file.is_file() and file.suffix in _CARRIED_OVER and not file.name.endswith(".index.json"):
                    shutil.copyfile(file, staging / file.name)
            if (folder.path / "1_Pooling").is_dir():
                (staging / "1_Pooling").mkdir()
                shutil.copyfile(folder.path / "1_Pooling/config.json", staging / "1_Pooling/config.json")
            config = network.saved_config(folder.config) | {
                "quantization": settings,
                "quantization_config": settings,
            }
            if folder.family.published_name:  # the copy's folder may be called anything
                config["_name_or_path"] = folder.family.published_name
            (staging / "config.json").write_text(json.dumps(config, indent=2))
            shards = _Shards(staging)
            for tensors in read_one_by_one(weights, plan, progress):
                shards.add(network.saved_tensors(tensors))
                del tensors
            shards.finish()
    except BlockingIOError as error:
        raise ModelError(
            f"Another copy is being written to {out}. Wait for it, or choose another folder."
        ) from error
    except (OSError, RuntimeError) as error:  # MLX reports a failed write as the latter
        cause = getattr(error, "strerror", error)
        raise ModelError(f"The copy cannot be written to {out}: {cause}.") from error


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A locked folder to fill, which becomes `out` if nothing goes wrong."""
    staging = out.with_name(f".{out.name}.partial")
    staging.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        undo.callback(os.close, lock := os.open(staging, os.O_RDONLY))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        undo.callback(shutil.rmtree, staging, ignore_errors=True)
        for leftover in staging.iterdir():
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield staging
        staging.replace(out)


class _Shards:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: Weights = {}
        self._written: list[list[str]] = []
        self._size = 0

    def add(self, tensors: Weights) -> None:
        mx.eval(tensors)
        self._waiting.update(tensors)
        self._size += sum(tensor.nbytes for tensor in tensors.values())
        if sum(tensor.nbytes for tensor in self._waiting.values()) >= SHARD_BYTES:
            self._write()

    def finish(self) -> None:
        if self._waiting:
            self._write()
        count = len(self._written)
        files: dict[str, str] = {}
        for number, names in enumerate(self._written, start=1):
            file = f"model-{number:05}-of-{count:05}.safetensors" if count > 1 else "model.safetensors"
            (self._folder / f"{number}.safetensors").rename(self._folder / file)
            files |= dict.fromkeys(names, file)
        index = {"metadata": {"total_size": self._size}, "weight_map": dict(sorted(files.items()))}
        (self._folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))

    def _write(self) -> None:
        self._written.append(list(self._waiting))
        mx.save_safetensors(
            str(self._folder / f"{len(self._written)}.safetensors"), self._waiting, {"format": "mlx"}
        )
        self._waiting = {}
