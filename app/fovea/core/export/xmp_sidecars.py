"""A job's keywords or captions as XMP sidecars."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from fovea.core.base.paths import name_key
from fovea.core.base.wording import counted, valid_text
from fovea.core.export.xmp_files import Skipped, XmpFiles, skipping, write_sidecar
from fovea.core.export.xmp_merging import Outcome, Target, merge_caption, merge_keywords
from fovea.core.export.xmp_names import Naming, is_raw, sidecar_names, stem_name
from fovea.core.library.walking import check_folder
from fovea.core.metadata import metadata, tagging
from fovea.core.metadata.embedding import read_blocks
from fovea.core.metadata.metadata import Metadata
from fovea.core.metadata.packet import Packet
from fovea.core.tasks.caption.keywords import keywords_in
from fovea.core.tasks.store import FolderJob, Item


class TaggedSidecar(NamedTuple):
    content: bytes  # empty if there is none, and nothing to put in one
    lost_text: bool  # whether a caption was replaced that only this file had


class XmpExport:
    """What sidecars and tagged copies share.

    `overwrite` replaces what the job did not write. `restore_keywords` adds those again that another app removed.
    """

    def __init__(
        self,
        job: FolderJob,
        items: list[Item],
        naming: Naming = "stem",
        *,
        overwrite: bool,
        download: bool,
        restore_keywords: bool = False,
    ) -> None:
        check_folder(job.path)
        self._job = job
        self._naming = naming
        self._overwrite = overwrite
        self._restore_keywords = restore_keywords
        self._files = XmpFiles(download=download)
        self._items = {item.name: item for item in items if not item.missing}
        self._names = sidecar_names(self._items, naming)
        # The pictures, by the key of a sidecar's name in either naming.
        self._pictures_of = defaultdict[str, list[str]](list)
        for names in (sidecar_names(self._items, "stem"), sidecar_names(self._items, "full")):
            for picture, sidecar in names.items():
                if picture not in self._pictures_of[name_key(sidecar)]:
                    self._pictures_of[name_key(sidecar)].append(picture)
        self.skipped: dict[Path, Skipped] = {}
        self.left_out: set[tuple[str, str]] = set()  # a picture, and a keyword that was removed from it
        self._written: dict[Path, str] = {}  # a picture for each file
        self._trashed = 0

    def write(self, item: Item) -> None:
        if item.has_answer and item.name in self._items and os.path.lexists(self._job.path / item.name):
            self._items[item.name] = item
            try:
                self._export(item)
            except Skipped as skipped:
                self.skipped[skipped.path] = skipped

    @property
    def summary(self) -> str:
        """What was written, in a sentence or a few."""
        sentences = []
        if self._trashed:
            sentences.append(f"Moved {counted(self._trashed, 'older file')} to the Trash.")
        if self.left_out:
            sentences.append(
                f"Left out {counted(len(self.left_out), 'keyword')} that another app had removed."
            )
        return " ".join(sentences)

    def _export(self, item: Item) -> None:
        raise NotImplementedError

    def _owners(self, sidecar: str) -> list[str]:
        """The pictures that a sidecar is for, a RAW file first. One that namesakes share is for none."""
        return sorted(self._pictures_of.get(name_key(sidecar), []), key=lambda picture: not is_raw(picture))

    def _sidecars_of(self, picture: str) -> dict[str, Path]:
        """Return the sidecars on the disk that apps read for a picture, in the order in which they try them."""
        found = {}
        for name in dict.fromkeys([f"{picture}.xmp", stem_name(picture)]):
            with skipping(self._job.path / name):
                path = self._files.find(self._job.path / name)
            if picture in (self._owners(name) or [picture]) and os.path.lexists(path):
                found[name] = path
        return found

    def _sources(self, pictures: list[str], *, may_stay_in_cloud: bool = False) -> list[Metadata]:
        """What these pictures' sidecars say, and then what the pictures do."""
        sidecars = {path: None for picture in pictures for path in self._sidecars_of(picture).values()}
        sources = []
        for path in [*sidecars, *(self._job.path / picture for picture in pictures)]:
            try:
                if path in sidecars:
                    sources.append(Metadata.of_sidecar(self._files.read(path)))
                elif path.exists():
                    with skipping(path), self._files.picture(path) as data:
                        sources.append(Metadata.of_picture(read_blocks(data), is_raw=is_raw(path.name)))
            except Skipped as skipped:
                # A sidecar that cannot be read says nothing to photo apps either.
                if not (may_stay_in_cloud if skipped.code == "cloud_only" else path in sidecars):
                    raise
        return sources

    def _tagged_sidecar(
        self, name: str, path: Path, base: bytes, earlier: Packet | None = None
    ) -> TaggedSidecar:
        """Return `base` with the results for its pictures.

        `earlier` is what `path` holds now, if that is not `base`.
        """
        packet = Packet(base)
        pictures = self._owners(name)
        is_bare = metadata.is_bare(packet)
        sources = self._sources(pictures, may_stay_in_cloud=metadata.has_records(packet) and not is_bare)
        if is_bare:
            metadata.inherit(packet, sources)
        if earlier is None:
            earlier = packet if base else Packet()
        outcome = self._tag(
            Target(packet, earlier, sources, is_sidecar=True), path if base else None, pictures
        )
        return TaggedSidecar(packet.to_bytes() if base or outcome.is_written else b"", outcome.lost_text)

    def _update_sidecar(self, name: str, path: Path) -> bool:
        """Returns whether there is a sidecar afterwards."""
        old = self._files.read(path)
        with skipping(path):
            new = self._tagged_sidecar(name, path, old)
            if new.content != old:
                self._trashed += write_sidecar(path, new.content, old, trash_old=new.lost_text)
        return bool(new.content)

    def _tag(self, target: Target, path: Path | None, pictures: list[str]) -> Outcome:
        """Merges these pictures' results. A refusal names `path` if the caption is there, or else the picture."""
        items = [self._items[name] for name in pictures if self._items[name].has_answer]
        items.sort(key=lambda item: item.state != "edited")
        job = self._job.config.key
        if self._job.config.lists_keywords:
            words = keywords_in("\n".join(item.text for item in items))
            left_out = merge_keywords(target, job, words, restore=self._restore_keywords)
            self.left_out.update((pictures[0], key) for key in left_out)
            return Outcome(is_written=bool(words))
        caption = next((item.text for item in items if item.text.strip()), "")
        is_here = bool(tagging.other_captions(target.packet, job, tagging.captions_in(target.packet)))
        outcome = merge_caption(target, job, caption, overwrite=self._overwrite)
        if outcome.refusal:
            named = path if path and is_here else self._job.path / items[0].name
            self.skipped[named] = Skipped(named, outcome.refusal, "other_description")
        return outcome


class XmpSidecars(XmpExport):
    @property
    def summary(self) -> str:
        sentences = [f"Wrote {counted(len(self._written), 'XMP sidecar')}.", super().summary]
        longer = [path for path, picture in self._written.items() if path.stem == Path(picture).name]
        if longer and self._naming == "stem":
            sentences.append(
                f"Pictures that share a name have sidecars such as “{valid_text(longer[0].name)}”, "
                "which only some apps read."
            )
        return " ".join(filter(None, sentences))

    def _export(self, item: Item) -> None:
        path = self._job.path / self._names[item.name]
        with skipping(path):
            path = self._files.find(path)
        has_sidecar = self._update_sidecar(self._names[item.name], path)
        if has_sidecar and not self.skipped.keys() & {path, self._job.path / item.name}:
            self._written[path] = item.name
