from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """Real data that its licences keep out of the repository."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real data in ../shared/data, which is not part of the repository")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A few synthetic images: `clear` and `fog`, each with COCO labels beside it."""
    import numpy as np

    from aqt.demo.scenes import write_scenes

    folder = tmp_path_factory.mktemp("scenes")
    random = np.random.default_rng(0)
    write_scenes(folder / "clear", 6, random, foggy=False, labelled=True)
    write_scenes(folder / "fog", 5, random, foggy=True, labelled=True)
    return folder


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The output folder of a tiny run on `scenes`."""
    from aqt.engine import run_training
    from tests import tiny

    output = tmp_path_factory.mktemp("trained")
    run_training(tiny.run_config(scenes, output, {"SOLVER.MAX_ITER": 10}), console=False)
    return output
