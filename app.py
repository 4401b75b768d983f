"""Navigation."""

from pages.widgets.navigation import navigation

navigation().run()
