"""From a user's data and hardware to a recipe, for `aqt adapt`."""

from aqt.planning.plan import Plan, make_plan
from aqt.planning.survey import Data

__all__ = ["Data", "Plan", "make_plan"]
