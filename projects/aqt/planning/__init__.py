"""What `aqt adapt` does: make a plan from a user's data and hardware, and run its stages."""

from aqt.planning.plan import Plan, Stage
from aqt.planning.planner import make_plan
from aqt.planning.running import Outcome, run_plan
from aqt.planning.survey import Data, Labels
from aqt.planning.text import plan_to_text

__all__ = ["Data", "Labels", "Outcome", "Plan", "Stage", "make_plan", "plan_to_text", "run_plan"]
