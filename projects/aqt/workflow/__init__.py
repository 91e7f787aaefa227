"""What `aqt adapt` does: make a plan from a user's data and hardware, and run its stages."""

from aqt.workflow.plan import Plan, Stage
from aqt.workflow.planner import make_plan
from aqt.workflow.running import Outcome, run_plan
from aqt.workflow.survey import Data, Labels
from aqt.workflow.text import plan_to_text

__all__ = ["Data", "Labels", "Outcome", "Plan", "Stage", "make_plan", "plan_to_text", "run_plan"]
