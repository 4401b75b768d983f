"""One lesson per PyTorch change. Every sentence that states a result is computed from it."""

from explore.lessons.cat import CatLesson
from explore.lessons.grain import GrainLesson
from explore.lessons.lesson import Lesson
from explore.lessons.pad import PadLesson
from explore.lessons.restrict import RestrictLesson
from explore.lessons.tile import TileLesson

LESSONS: dict[str, Lesson] = {
    lesson.name: lesson
    for lesson in (CatLesson(), PadLesson(), TileLesson(), GrainLesson(), RestrictLesson())
}
