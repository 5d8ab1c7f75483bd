"""The properties of an XMP packet, in any of the forms that RDF allows for them."""

from collections.abc import Callable

from fovea.core.metadata.document import XML, Document, Element, Name, escaped
from fovea.core.metadata.edits import BadXmp

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DC = "http://purl.org/dc/elements/1.1/"
XMP = "http://ns.adobe.com/xap/1.0/"
TIFF = "http://ns.adobe.com/tiff/1.0/"
EXIF = "http://ns.adobe.com/exif/1.0/"
LIGHTROOM = "http://ns.adobe.com/lightroom/1.0/"
DIGIKAM = "http://www.digikam.org/ns/1.0/"
MICROSOFT = "http://ns.microsoft.com/photo/1.0/"
FOVEA = "urn:fovea:xmp:1.0/"
SUBJECT = (DC, "subject")
DESCRIPTION = (DC, "description")
EXIF_DESCRIPTION = (TIFF, "ImageDescription")

_PREFIXES = {
    RDF: "rdf",
    DC: "dc",
    XMP: "xmp",
    TIFF: "tiff",
    LIGHTROOM: "lr",
    DIGIKAM: "digiKam",
    MICROSOFT: "MicrosoftPhoto",
    FOVEA: "fovea",
}
_ARRAYS = [(RDF, kind) for kind in ("Bag", "Seq", "Alt")]
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>
""".encode()


class Packet:
    def __init__(self, data: bytes = b"") -> None:
        self._document = Document(data if data.strip() else _EMPTY)
        self._rdf()

    def to_bytes(self) -> bytes:
        return self._document.to_bytes()

    def to_utf8(self) -> bytes:
        return self._document.to_utf8()

    def names(self) -> set[Name]:
        """The names of its properties."""
        names = set[Name]()
        for parent in self._descriptions():
            names.update(map(parent.attribute_name, parent.attributes))
            names.update(child.name for child in parent.children)
        return {name for name in names if name[0] not in ("", RDF, XML)}

    def add_missing(self, source: "Packet", is_wanted: Callable[[Name], bool]) -> None:
        """Copies the wanted properties that it lacks, as they are written."""
        missing = set(filter(is_wanted, source.names() - self.names()))
        for parent in source._descriptions():
            keys = [key for key in parent.attributes if parent.attribute_name(key) in missing]
            children = [child for child in parent.children if child.name in missing]
            if keys or children:
                rdf = next(key for key, uri in parent.namespaces.items() if uri == RDF)
                attributes = {f"{rdf}:about": ""} if rdf else {}
                attributes |= {
                    f"xmlns:{prefix}".rstrip(":"): uri
                    for prefix, uri in parent.namespaces.items()
                    if uri != XML
                }
                attributes |= {key: parent.attributes[key] for key in keys}
                lines = [
                    f"<{parent.tag}",
                    *(f'  {key}="{escaped(text)}"' for key, text in attributes.items()),
                ]
                lines[-1] += ">"
                lines += [" " + source._document.markup_of(child) for child in children]
                self._document.insert(self._rdf(), [*lines, f"</{parent.tag}>"])

    @property
    def keywords(self) -> list[str]:
        return self.values(SUBJECT)

    @property
    def description(self) -> str:
        return self.localized_text(DESCRIPTION)

    def values(self, name: Name) -> list[str]:
        """The items of a list."""
        return [text for text in self._plain_values(name) + _texts(self._items(name)) if text]

    def add_values(self, name: Name, array: str, texts: list[str]) -> None:
        """Add texts to a property's list.

        `array` is Bag or Seq, for a list that is not there yet.
        """
        if texts:
            self._add_items(name, array, [*filter(None, self._take_plain_values(name)), *texts])

    def remove_values(self, name: Name, texts: list[str]) -> None:
        items = self._items(name)
        unwanted = [item for item in items if _text_of(item) in texts]
        self._document.remove(self._elements(name) if items and unwanted == items else unwanted)

    def localized_text(self, name: Name) -> str:
        """The text in the default language. If there is none, readers show the first."""
        texts = self._plain_values(name) + _texts(self._default_items(name) + self._items(name))
        return next(filter(None, texts), "")

    def set_localized_text(self, name: Name, text: str) -> None:
        """Sets the text in the default language. Empty text removes it."""
        if text and text == self.localized_text(name):
            return
        self._take_plain_values(name)
        self._document.remove(self._default_items(name))
        if text:
            self._add_items(name, "Alt", [text])
        elif not self._items(name):
            self._document.remove(self._elements(name))

    def text(self, name: Name) -> str:
        return next(iter(self._plain_values(name)), "")

    def set_text(self, name: Name, text: str) -> None:
        """Empty text removes the property."""
        if text == self.text(name):
            return
        self._take_plain_values(name)
        if text:
            tag = self._tag_for(name, self._first_description)
            self._document.insert(self._first_description(), [f"<{tag}>{escaped(text)}</{tag}>"])

    def _rdf(self) -> Element:
        for element in (self._document.root, *self._document.root.children):
            if element.name == (RDF, "RDF"):
                return element
        raise BadXmp("is not XMP")

    def _descriptions(self) -> list[Element]:
        return [child for child in self._rdf().children if child.name == (RDF, "Description")]

    def _first_description(self) -> Element:
        if not self._descriptions():
            tag, about = (self._tag_for((RDF, local), self._rdf) for local in ("Description", "about"))
            self._document.insert(self._rdf(), [f'<{tag} {about}=""/>'])
        return self._descriptions()[0]

    def _elements(self, name: Name) -> list[Element]:
        return [child for parent in self._descriptions() for child in parent.children if child.name == name]

    def _arrays(self, name: Name) -> list[Element]:
        arrays = [child for element in self._elements(name) for child in element.children]
        if any(array.name not in _ARRAYS for array in arrays):
            raise BadXmp(f"has its {name[1]} in a form that Fovea cannot edit")
        return arrays

    def _items(self, name: Name) -> list[Element]:
        return [item for array in self._arrays(name) for item in array.children]

    def _default_items(self, name: Name) -> list[Element]:
        def language(item: Element) -> str:
            return item.attributes.get(item.attribute_key((XML, "lang")) or "", "x-default").lower()

        return [item for item in self._items(name) if language(item) == "x-default"]

    def _plain_values(self, name: Name) -> list[str]:
        """Return the values in an attribute, or in an element with no array. Some writers store even lists so."""
        values = [
            parent.attributes[key].strip()
            for parent in self._descriptions()
            if (key := parent.attribute_key(name))
        ]
        return values + _texts([element for element in self._elements(name) if not element.children])

    def _take_plain_values(self, name: Name) -> list[str]:
        values = self._plain_values(name)
        for parent in reversed(self._descriptions()):  # an edit moves only what follows it
            if key := parent.attribute_key(name):
                self._document.remove_attribute(parent, key)
        self._document.remove([element for element in self._elements(name) if not element.children])
        return values

    def _add_items(self, name: Name, kind: str, texts: list[str]) -> None:
        if not self._arrays(name):
            tag, array_tag = (self._tag_for(each, self._first_description) for each in (name, (RDF, kind)))
            self._document.insert(self._first_description(), [f"<{tag}>", f" <{array_tag}/>", f"</{tag}>"])
        array = self._arrays(name)[0]
        item = array.tag.removesuffix(array.name[1]) + "li"
        language = ' xml:lang="x-default"' if kind == "Alt" else ""
        lines = [f"<{item}{language}>{escaped(text)}</{item}>" for text in texts]
        self._document.insert(array, lines, first=kind == "Alt")  # the default language must come first

    def _tag_for(self, name: Name, find_parent: Callable[[], Element]) -> str:
        """The name with a prefix that holds inside the parent. It is declared there if need be."""
        parent = find_parent()
        (namespace, local) = name
        prefix = next((key for key, uri in parent.namespaces.items() if key and uri == namespace), None)
        if prefix is None:
            prefix = _PREFIXES[namespace]
            while prefix in parent.namespaces:
                prefix += "1"
            self._document.add_attribute(parent, f"xmlns:{prefix}", namespace)
        return f"{prefix}:{local}"


def _texts(elements: list[Element]) -> list[str]:
    return [_text_of(element) for element in elements]


def _text_of(element: Element) -> str:
    """A value with qualifiers is in an rdf:value, which may be in an rdf:Description."""
    if key := element.attribute_key((RDF, "value")):
        return element.attributes[key].strip()
    for child in element.children:
        if child.name in ((RDF, "value"), (RDF, "Description")):
            return _text_of(child)
    return element.text.strip()
