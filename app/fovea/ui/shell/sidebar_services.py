"""The services that the sidebar uses, with its commands and its projects' page."""

from typing import NamedTuple

from fovea.ui.jobs.folders import Folders
from fovea.ui.library.search import Search
from fovea.ui.library.state import LibraryState
from fovea.ui.settings.serving import Serving
from fovea.ui.state.chats import Chats
from fovea.ui.state.models import Models
from fovea.ui.state.preferences import Preferences
from fovea.ui.state.small_pictures import SmallPictures
from fovea.ui.state.tasks import Tasks
from fovea.ui.widgets.theme import Theme


class SidebarServices(NamedTuple):
    tasks: Tasks
    theme: Theme
    preferences: Preferences
    models: Models
    chats: Chats
    folders: Folders
    library: LibraryState
    search: Search
    serving: Serving
    small_pictures: SmallPictures
