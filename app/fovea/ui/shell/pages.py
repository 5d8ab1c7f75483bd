"""The pages beside the sidebar: which one is in front, and the ways that lead from one to another."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QMimeData, Signal
from PySide6.QtWidgets import QStackedWidget

from fovea.core.base.deferred import deferred
from fovea.core.chats.chat import Collection, Project
from fovea.core.ipc.protocol import Failed, ModelSpec
from fovea.core.library.search.query import Match
from fovea.core.models.local import LocalModel
from fovea.ui.chat.attaching import Attacher
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.chat.page import ChatPage
from fovea.ui.shell.services import Services
from fovea.ui.shell.sidebar import Sidebar
from fovea.ui.widgets.buttons import copy_details

if TYPE_CHECKING:
    from fovea.ui.jobs import opening
    from fovea.ui.jobs import panel as folders
    from fovea.ui.jobs.job_page import JobPage
    from fovea.ui.library.panel import LibraryPanel
    from fovea.ui.models.panel import ModelsPanel
    from fovea.ui.shell.project_page import ProjectPage
else:
    [folders] = deferred("fovea.ui.jobs.panel")
    [opening] = deferred("fovea.ui.jobs.opening")


class Pages(QStackedWidget):
    """The stack of pages. Most are built when first wanted, so that the window does not wait for them."""

    viewer_toggled = Signal(bool)  # beside the Library's results

    def __init__(
        self, services: Services, open_chats: OpenChats, sidebar: Sidebar, attacher: Attacher
    ) -> None:
        super().__init__()
        self._services = services
        self._open_chats = open_chats
        self._sidebar = sidebar
        self.chat = ChatPage(open_chats, services.for_chat, attacher)
        self.addWidget(self.chat)

        open_chats.switched.connect(self.show_current_chat)
        self.chat.models_wanted.connect(self.show_models)
        sidebar.chat_wanted.connect(lambda: (self.currentWidget() or self.chat).setFocus())
        sidebar.place_wanted.connect(self.chat.show_place)
        sidebar.models_wanted.connect(self.show_models)
        sidebar.folders_wanted.connect(self.show_folders)
        sidebar.library_wanted.connect(self.show_library)
        sidebar.list.file_chosen.connect(lambda hit: self._show_file(hit.match))
        sidebar.list.picture_chosen.connect(self._show_picture)
        sidebar.list.project_chosen.connect(self.show_project)
        sidebar.commands.project_made.connect(lambda project: self.show_project(project).edit_title())
        self.chat.header.project_wanted.connect(self.show_project)
        services.chats.projects_changed.connect(self._leave_deleted_project)
        services.library.similar_wanted.connect(lambda *picture: self.show_library().find_similar(*picture))
        services.engine.load_failed.connect(self._load_failed)

    def chat_in_front(self) -> ChatPage:
        self.setCurrentWidget(self.chat)
        self._sidebar.mark(self.chat.conversation.chat.id)
        is_browsing = self._sidebar.list.hasFocus()  # then the arrow keys go on through the list
        if not is_browsing or self.chat.conversation.is_blank:
            self.chat.setFocus()
        return self.chat

    def show_current_chat(self) -> None:
        self.chat_in_front()
        self._services.preferences.set(open_chat=self._open_chats.current.chat.id)

    @cached_property
    def models_panel(self) -> "ModelsPanel":
        from fovea.ui.models.panel import ModelsPanel

        self.addWidget(panel := ModelsPanel(self._services.for_models))
        panel.job_wanted.connect(lambda folder: self.show_folders().take_folder(folder))
        panel.local.chat_wanted.connect(self._chat_with)
        panel.local.convert_wanted.connect(self.convert_to_markdown)
        return panel

    def show_models(self) -> None:
        self.setCurrentWidget(self.models_panel)
        self._sidebar.mark("Models")
        self.models_panel.setFocus()
        self._services.models.rescan()

    @cached_property
    def project_page(self) -> "ProjectPage":
        from fovea.ui.shell.project_page import ProjectPage

        self.addWidget(
            page := ProjectPage(self._services.for_sidebar, self._open_chats, self._sidebar.commands)
        )
        return page

    def show_project(self, project: Project) -> "ProjectPage":
        is_browsing = self._sidebar.list.hasFocus()
        self.project_page.show_project(project)
        self.setCurrentWidget(self.project_page)
        self._sidebar.mark(project.id)
        if not is_browsing:
            self.project_page.setFocus()
        return self.project_page

    def _leave_deleted_project(self) -> None:
        is_shown = self.currentWidget() is vars(self).get("project_page")
        if is_shown and not self._services.chats.project(self.project_page.project.id):
            self.chat_in_front()

    @cached_property
    def folders_panel(self) -> "folders.FoldersPanel":
        self.addWidget(panel := folders.FoldersPanel(self._services.for_jobs))
        panel.page.inspector.chat_wanted.connect(self._chat_about)
        panel.page.models_wanted.connect(self.show_models)
        return panel

    def show_folders(self) -> "folders.FoldersPanel":
        if self.currentWidget() is self.folders_panel:
            self.folders_panel.show_all()
        self.setCurrentWidget(self.folders_panel)
        self._sidebar.mark("Jobs")
        (self.folders_panel.currentWidget() or self).setFocus()
        self._services.folders.relist()
        return self.folders_panel

    def convert_to_markdown(self, model: LocalModel | None = None) -> None:
        opening.choose_document(self.window(), lambda path: self.show_folders().take_document(path, model))

    def save_as_searchable_pdf(self) -> None:
        opening.choose_scan(self.window(), lambda path: self.show_folders().make_searchable(path))

    @cached_property
    def library_panel(self) -> "LibraryPanel":
        from fovea.ui.library.panel import LibraryPanel

        self.addWidget(panel := LibraryPanel(self._services.for_library))
        panel.commands.chat_wanted.connect(lambda paths: self._chat_about(*paths))
        panel.question_wanted.connect(self.ask_about)
        panel.viewer_toggled.connect(self.viewer_toggled)
        panel.offers.models_wanted.connect(self.show_models)
        panel.commands.job_wanted.connect(lambda paths: self.show_folders().take_files(paths))
        return panel

    def show_library(self, words: str = "") -> "LibraryPanel":
        self.setCurrentWidget(self.library_panel)
        self._sidebar.mark("Library")
        self.library_panel.setFocus()
        if words:
            self.library_panel.search_for(words)
        return self.library_panel

    def _show_file(self, match: Match) -> None:
        """Show a hit of the sidebar's search, whose list keeps the focus."""
        self.setCurrentWidget(self.library_panel)
        self.library_panel.show_hit(self._sidebar.search.text(), match)

    @property
    def shows_jobs(self) -> bool:
        return self.currentWidget() is vars(self).get("folders_panel")

    @property
    def shows_library(self) -> bool:
        return self.currentWidget() is vars(self).get("library_panel")

    def find_similar_to(self, data: QMimeData, *, pasted: bool = False) -> bool:
        """Give a picture to the Library if that is in front. Return whether it was taken."""
        return self.shows_library and self.library_panel.take_drop(data, pasted=pasted)

    @property
    def job_page(self) -> "JobPage | None":
        """The folder job that is on screen."""
        panel = vars(self).get("folders_panel")
        return panel.page if panel and panel.page.isVisible() else None

    def save_drafts(self) -> None:
        self._open_chats.save()
        if self.currentWidget() is vars(self).get("folders_panel"):
            self.folders_panel.page.review.save()

    def _show_picture(self, caption: int) -> None:
        self.setCurrentWidget(self.folders_panel)
        self.folders_panel.show_item(caption)

    def ask_about(self, collection: Collection, question: str = "") -> None:
        """Start a chat about a folder, some of the Library's files or all of them. A question is sent at once."""
        self._open_chats.start_new()
        self._open_chats.current.change_draft(text=question, collection=collection)
        chat = self.chat_in_front()
        if question.strip():
            chat.composer.send()

    def _chat_about(self, *pictures: Path) -> None:
        self._open_chats.start_new()
        self.chat_in_front().take_files([*pictures])

    def _chat_with(self, model: LocalModel) -> None:
        if self._open_chats.current.chat.messages:
            self._open_chats.start_new()
        self.chat_in_front().header.choose(model)

    def _load_failed(self, spec: ModelSpec, failure: Failed) -> None:
        models = self._services.models
        model = next((model for model in models.all if model.path == spec.path), None)
        ways = models.ways_to_fit(model, failure, partial(models.load, model)) if model else []
        if spec.adapter and not ways:
            ways = [("Remove Adapter", partial(self._open_chats.current.change_settings, adapter=None))]
        ways += [copy_details(failure.details)] if failure.details else []
        if self.models_panel.isVisible():
            self.models_panel.notice.say(failure.message, *ways, topic="loading")
        elif not self._open_chats.current.answer:  # whose own error will say the same
            self.chat.notice.say(failure.message, *(ways or [("Models…", self.show_models)]), topic="loading")
