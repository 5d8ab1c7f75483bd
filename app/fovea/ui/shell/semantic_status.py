"""Below a search's results: the offer of semantic search, and its indexing progress."""

from PySide6.QtWidgets import QWidget

from fovea.core.base.wording import size_text
from fovea.core.models.catalogue import for_search
from fovea.ui.library.search import Search
from fovea.ui.state.models import Models
from fovea.ui.widgets.basic import column, label
from fovea.ui.widgets.buttons import button


class SemanticStatus(QWidget):
    def __init__(self, models: Models, search: Search) -> None:
        super().__init__()
        self._models = models
        self._search = search
        self._text = label(kind="quiet", wrap=True)
        self._offer = button("Turn On Semantic Search", lambda: self._models.downloads.add(for_search().repo))
        self.setLayout(column(self._text, self._offer, spacing=6, margins=(4, 0)))
        for signal in (self._models.changed, self._models.downloads_changed, self._search.changed):
            signal.connect(self.refresh)
        self.hide()

    def refresh(self) -> None:
        offer = for_search()
        has_model = self._models.model_for("text_search") is not None
        transfer = None if has_model else self._models.transfer_of(offer.repo)
        if has_model:
            indexing = f"Indexing, {self._search.left:,} to go…" if self._search.left else ""
            text = self._search.problem or indexing
        elif transfer:
            text = f"{offer.title}: {transfer.text}"
        else:
            text = f"With {offer.title} ({size_text(offer.size)}), “kitten” also finds “a young cat”."
        self._text.setText(text)
        self._text.setVisible(bool(text))
        self._offer.setVisible(not has_model and not (transfer and transfer.state in ("waiting", "running")))
