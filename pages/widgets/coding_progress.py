"""A student's code, grades and progress in the coding exercises.

The code and the progress are saved on disk through `autosave`. The grades are kept only in memory.
"""

import json
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import streamlit as st
from pydantic import AwareDatetime, BaseModel

from gridstride.explore.coding.exercise import Attempt, CodingExercise, coding_exercises
from gridstride.explore.coding.grade import Grade
from gridstride.explore.coding.grading_queue import shared_grading_queue
from gridstride.pages.widgets.autosave import load, restore, save, saved_keys, set_and_save
from gridstride.pages.widgets.exercises import SOLVED_KEY, solved_lesson_exercises
from gridstride.pages.widgets.tab_state import preserve_keys, save_tab_state
from gridstride.pages.widgets.visitor import SessionUser, current_user

_CODING_SOLVED = f"{SOLVED_KEY}.code."
_SOLVED_IN_TAB = "coding.solved"


class SolvedRecord(BaseModel):
    """The latest attempt that passed, and the help that the student had used by the first pass."""

    first_solved: AwareDatetime
    checks: int
    hints: int
    saw_solution: bool
    attempt: Attempt
    measured: dict[str, int]


@dataclass(frozen=True)
class Submission:
    attempt: Attempt
    grade: Future[Grade]


@dataclass(frozen=True)
class ExerciseWork:
    """The current user's work on one exercise."""

    exercise: CodingExercise

    def key(self, part: str) -> str:
        return f"coding.{self.exercise.name}.{part}"

    def open(self) -> None:
        """Put the saved code and launch in the session state, or else the exercise's own."""
        for part, text in asdict(self.exercise.start).items():
            restore(self.key(part), str)
            st.session_state.setdefault(self.key(part), text)
        restore(self.key("hints"), int)
        preserve_keys(self.key("saved_code"), self.key("submission"), self.key("recorded"))
        st.session_state.setdefault(self.key("saved_code"), self.attempt.code)

    @property
    def attempt(self) -> Attempt:
        parts = asdict(self.exercise.start)
        return Attempt(**{part: st.session_state[self.key(part)] for part in parts})

    def replace_attempt(self, attempt: Attempt) -> None:
        for part, text in asdict(attempt).items():
            set_and_save(self.key(part), text)

    def save_edited_code(self) -> None:
        """Save the code if this tab has edited it. The launch's fields save themselves."""
        code = st.session_state.get(self.key("code"))
        if code != st.session_state.get(self.key("saved_code")):
            st.session_state[self.key("saved_code")] = code
            save(self.key("code"), code)

    @property
    def submission(self) -> Submission | None:
        submission: Submission | None = st.session_state.get(self.key("submission"))
        return submission

    def submit(self) -> None:
        """Queue the current attempt for grading, unless it already has a grade."""
        if earlier := self.submission:
            was_graded = earlier.grade.result().outcome != "not_graded"
            self.record_grade()
            if was_graded and earlier.attempt == self.attempt:
                return
        queue = shared_grading_queue()
        grade = queue.submit(current_user().secret, self.exercise.name, self.attempt)
        st.session_state[self.key("submission")] = Submission(self.attempt, grade)
        st.session_state[self.key("recorded")] = False
        # Save the tab's state now, because the user may reload while the page waits for the grade.
        save_tab_state(current_user().secret, current_user().is_owner)

    def record_grade(self) -> None:
        """Add a finished grade to the saved progress, unless that has been done."""
        submission = self.submission
        if not submission or not submission.grade.done() or st.session_state[self.key("recorded")]:
            return
        grade = submission.grade.result()
        if grade.outcome == "not_graded":
            return
        checks = (load(self.key("checks"), int) or 0) + 1
        save(self.key("checks"), checks)
        if grade.outcome == "solved":
            latest = {"attempt": submission.attempt, "measured": grade.measured}
            record = self.solved_record() or SolvedRecord(
                first_solved=datetime.now(UTC).replace(microsecond=0),
                checks=checks,
                hints=load(self.key("hints"), int) or 0,
                saw_solution=bool(load(self.key("saw_solution"), bool)),
                attempt=submission.attempt,
                measured=grade.measured,
            )
            content = record.model_copy(update=latest).model_dump(mode="json")
            save(_CODING_SOLVED + self.exercise.name, content)
            st.session_state.setdefault(_SOLVED_IN_TAB, set()).add(self.exercise.name)
        st.session_state[self.key("recorded")] = True

    def solved_record(self) -> SolvedRecord | None:
        return load(_CODING_SOLVED + self.exercise.name, SolvedRecord)


def save_all_work() -> None:
    """Save every edit and finished grade, including those of an exercise that was just left."""
    for exercise in coding_exercises().values():
        work = ExerciseWork(exercise)
        work.save_edited_code()
        work.record_grade()


def solved_names() -> set[str]:
    """Return the exercises that the user has solved, in any tab."""
    preserve_keys(_SOLVED_IN_TAB)
    saved = {key.removeprefix(_CODING_SOLVED) for key in saved_keys(_CODING_SOLVED)}
    in_this_tab: set[str] = st.session_state.get(_SOLVED_IN_TAB, set())
    return (saved | in_this_tab) & set(coding_exercises())


def results_file(user: SessionUser) -> str:
    """Return a student's results in both kinds of exercise, as JSON.

    A download runs outside the session, so this reads only the saved work.
    """
    rows = []
    for exercise in coding_exercises().values():
        work = ExerciseWork(exercise)
        row: dict[str, object] = {"exercise": exercise.name, "title": exercise.title}
        if record := load(_CODING_SOLVED + exercise.name, SolvedRecord, user):
            row |= {"solved": True, **record.model_dump(mode="json")}
        else:
            start = asdict(exercise.start)
            edits = {part: load(work.key(part), str, user) for part in start}
            edits = {part: text for part, text in edits.items() if text is not None}
            row |= {
                "solved": False,
                "checks": load(work.key("checks"), int, user) or 0,
                "hints": load(work.key("hints"), int, user) or 0,
                "saw_solution": bool(load(work.key("saw_solution"), bool, user)),
                "attempt": start | edits if edits else None,
            }
        rows.append(row)
    lesson_rows = [{"exercise": name, "seed": seed} for seed, name in solved_lesson_exercises(user)]
    results = {
        "solved": sum(bool(row["solved"]) for row in rows),
        "out_of": len(rows),
        "exercises": rows,
        "solved_lesson_exercises": lesson_rows,
    }
    return json.dumps(results, indent=2)
