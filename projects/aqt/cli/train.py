"""Train or evaluate with a YAML or LazyConfig recipe."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .reporting import reporting_mistakes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", required=True, metavar="FILE", help="a path, or a packaged recipe such as foggy/aqt.yaml")
    add("--resume", action="store_true", help="go on from the last checkpoint in the output folder")
    add("--eval-only", action="store_true", help="score the weights and do not train")
    add("--num-gpus", type=int, default=1, help="processes on each machine: one a GPU, or CPU processes")
    add("--num-machines", type=int, default=1)
    add("--machine-rank", type=int, default=0, help="this machine's number, from 0")
    add("--dist-url", default="auto", help="tcp://HOST:PORT of the first machine")
    add("opts", nargs=argparse.REMAINDER, help="overrides: KEY VALUE for YAML, key=value for LazyConfig")


def run(arguments: argparse.Namespace) -> None:
    from aqt.config import get_config
    from aqt.data.loaders import check_batch_size
    from aqt.engine.building import as_tree
    from aqt.runtime.hardware import checked_device

    tree, processes = as_tree(get_config(arguments.config_file, arguments.opts)), max(arguments.num_gpus, 1)
    if not arguments.eval_only:  # Here, so that it is said once and not by every process.
        check_batch_size(tree.dataloader.train.get("total_batch_size", 0), processes * arguments.num_machines)
    launch_reporting(
        partial(_run_in_process, arguments),
        device=checked_device(tree.train.device),
        processes_per_machine=processes,
        machines=arguments.num_machines,
        machine_rank=arguments.machine_rank,
        url=arguments.dist_url,
    )


def launch_reporting(function: Callable[[], Any], **job: Any) -> None:
    """`aqt.engine.launch`, with a mistake or a death in any process ending as a short message."""
    from torch.multiprocessing import ProcessExitedException

    from aqt.engine import launch

    try:
        launch(partial(reporting_mistakes, function), **job)
    except ProcessExitedException as error:
        print(f"aqt: {error}", file=sys.stderr)
        sys.exit(max(error.exit_code, 1))


def _run_in_process(arguments: argparse.Namespace) -> None:
    from aqt.config import get_config
    from aqt.engine import run_evaluation, run_training

    # Each process loads the recipe itself: what a LazyConfig defines cannot be pickled.
    cfg = get_config(arguments.config_file, arguments.opts)
    (run_evaluation if arguments.eval_only else run_training)(cfg, resume=arguments.resume)
