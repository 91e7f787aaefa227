"""`aqt.train`: trains or scores a recipe, in one process or several."""

from functools import partial
from pathlib import Path
from typing import Any

from aqt.config import get_config
from aqt.data.loaders import check_batch_size
from aqt.engine import launch, run_evaluation, run_training
from aqt.engine.building import as_tree
from aqt.engine.saving import FINAL
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device
from aqt.workflow.arguments import AnyPath, path_text, whole_number
from aqt.workflow.overrides import Overrides, override_list
from aqt.workflow.public import public_function
from aqt.workflow.results import Scores, TrainResult


@public_function
def train(
    config_file: AnyPath,
    *,
    resume: bool = False,
    eval_only: bool = False,
    num_gpus: int = 1,
    num_machines: int = 1,
    machine_rank: int = 0,
    dist_url: str = "auto",
    overrides: Overrides = None,
) -> TrainResult:
    """Train with a YAML or LazyConfig recipe, and score the result on the recipe's test sets.

    Ctrl-C saves a checkpoint and then raises `KeyboardInterrupt`.

    Args:
        config_file: a path, or a packaged recipe such as "foggy/aqt.yaml".
        resume: go on from the last checkpoint in the output folder.
        eval_only: score the recipe's weights, and do not train.
        num_gpus: the processes on each machine: one for each GPU, or CPU processes.
        num_machines: how many machines take part. Each makes the same call, with its own `machine_rank`.
        machine_rank: this machine's number, from 0.
        dist_url: "tcp://HOST:PORT" of the first machine.
        overrides: config keys and values, such as `{"OUTPUT_DIR": "run"}`.
    """
    recipe = path_text(config_file, "--config-file")
    settings = override_list(overrides, recipe)
    processes = max(whole_number(num_gpus, "--num-gpus", minimum=0), 1)  # Detectron2's users say 0 for the CPU.
    machines = whole_number(num_machines, "--num-machines")
    rank = whole_number(machine_rank, "--machine-rank", minimum=0)
    if rank >= machines:
        raise InputError(f"--machine-rank counts from 0, so it must be less than --num-machines, {machines}.")

    tree = as_tree(get_config(recipe, settings))
    if not eval_only:  # Here, before any process is started.
        check_batch_size(tree.dataloader.train.get("total_batch_size", 0), processes * machines)
    scores = launch(
        partial(_run_in_process, recipe, settings, eval_only, resume),
        device=checked_device(tree.train.device),
        processes_per_machine=processes,
        machines=machines,
        machine_rank=rank,
        url=str(dist_url),
    )
    output = Path(tree.train.output_dir)
    return TrainResult(output, None if eval_only else output / FINAL, scores)


def _run_in_process(recipe: str, overrides: list[Any], eval_only: bool, resume: bool) -> tuple[Scores, ...]:
    cfg = get_config(recipe, overrides)  # Each process loads it, since what a LazyConfig defines cannot be pickled.
    run = run_evaluation if eval_only else run_training
    results = run(cfg, resume=resume)
    if "bbox" in results:
        return (Scores.from_results(results),)
    # Several test sets, or none. In any process but the first, each has empty results.
    return tuple(Scores.from_results(of_set) for of_set in results.values() if of_set)
