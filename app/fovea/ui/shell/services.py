"""Makes the application's services and wires them together. Each panel is given only those that it uses."""

from PySide6.QtCore import QObject

from fovea.ui.chat.documents import Documents
from fovea.ui.chat.services import ChatServices
from fovea.ui.chat.sound import Sound
from fovea.ui.jobs.filings import Filings
from fovea.ui.jobs.folders import Folders
from fovea.ui.jobs.services import JobServices
from fovea.ui.library.search import Search
from fovea.ui.library.services import LibraryServices
from fovea.ui.library.state import LibraryState
from fovea.ui.models.model_jobs import ModelJobs
from fovea.ui.models.services import ModelServices
from fovea.ui.settings.services import SettingsServices
from fovea.ui.settings.serving import Serving
from fovea.ui.shell.sidebar_services import SidebarServices
from fovea.ui.state.chats import Chats
from fovea.ui.state.engine import Engine
from fovea.ui.state.hotkey import Hotkey
from fovea.ui.state.models import Models
from fovea.ui.state.preferences import Preferences
from fovea.ui.state.small_pictures import SmallPictures
from fovea.ui.state.storage import Storage
from fovea.ui.state.tasks import Tasks
from fovea.ui.widgets.theme import Theme


class Services(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks = Tasks(self)
        self.storage = Storage(self.tasks)
        self.preferences = Preferences(self.storage)
        self.theme = Theme(self.preferences.values.appearance, self.preferences.values.text_size, self)
        self.preferences.changed.connect(lambda: self.theme.set_text_size(self.preferences.values.text_size))
        self.hotkey = Hotkey(self.preferences)
        self.engine = Engine(self.tasks, self.preferences)
        self.serving = Serving(self.tasks, self.preferences, self.engine)
        self.models = Models(self.tasks, self.storage, self.preferences, self.engine)
        self.model_jobs = ModelJobs(self.tasks, self.engine, self.models, self.preferences)
        self.chats = Chats(self.storage)
        self.sound = Sound(self.tasks)
        self.folders = Folders(self.tasks, self.storage, self.engine, self.models)
        self.filings = Filings(self.tasks, self.folders)
        self.search = Search(self.tasks, self.storage, self.engine, self.chats, self.models)
        self.documents = Documents(self.tasks, self.storage, self.engine, self.models, self.preferences)
        self.small_pictures = SmallPictures(self.tasks, self.theme, self.folders.passwords)
        self.library = LibraryState(self.tasks, self.preferences, self.engine, self.models)
        self.library.indexed.connect(self.search.free_memory_later)
        self.library.files_changed.connect(self.small_pictures.forget)
        self.storage.recovered.connect(self.models.rescan)  # with the settings, which may have been corrected
        self.folders.item_changed.connect(self.search.index_soon)
        self.folders.scanned.connect(lambda _: self.small_pictures.forget())

        shared = self.tasks, self.theme, self.preferences, self.engine
        find_similar = self.library.similar_wanted.emit
        self.for_chat = ChatServices(
            *shared,
            self.models,
            self.chats,
            self.documents,
            self.sound,
            find_similar,
            self._is_processing_folder,
        )
        self.for_jobs = JobServices(
            *shared,
            self.models,
            self.folders,
            self.filings,
            self.small_pictures,
            self.documents.index.library,
            find_similar,
        )
        self.for_library = LibraryServices(
            self.tasks,
            self.theme,
            self.preferences,
            self.models,
            self.library,
            self.search,
            self.small_pictures,
        )
        self.for_sidebar = SidebarServices(
            self.tasks,
            self.theme,
            self.preferences,
            self.models,
            self.chats,
            self.folders,
            self.library,
            self.search,
            self.serving,
            self.small_pictures,
        )
        self.for_models = ModelServices(*shared, self.models, self.model_jobs)
        self.for_settings = SettingsServices(*shared, self.hotkey, self.serving, self.models.token)

    def _is_processing_folder(self) -> bool:
        return self.folders.active is not None

    def close(self) -> None:
        self.hotkey.set_on(False)
        self.tasks.stop_jobs()
        self.folders.close()
        self.filings.close()
        self.search.close()
        self.documents.close()
        self.library.close()
        self.models.downloads.close()
        self.serving.close()
        self.engine.close()
        self.storage.close()
        self.tasks.close()
        self.sound.close()
