"""Config keys, loading and validation, and the one place where a config becomes objects."""

from aqt.config.defaults import add_aqt_config
from aqt.config.lazy import to_lazy
from aqt.config.loading import dump_config, get_config, lazy_recipe

__all__ = ["add_aqt_config", "dump_config", "get_config", "lazy_recipe", "to_lazy"]
