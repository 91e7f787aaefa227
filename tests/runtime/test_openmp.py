import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("chosen", "spin"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_pytorch_s_threads_spin_briefly_and_the_environment_stays(chosen, spin):
    program = (
        "import os; from aqt.runtime.openmp import import_torch; import_torch(); print(os.getenv('GOMP_SPINCOUNT'))"
    )
    environment = {key: value for key, value in os.environ.items() if key not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    environment |= chosen | {"OMP_DISPLAY_ENV": "verbose"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    if "GOMP_SPINCOUNT" not in run.stderr:
        pytest.skip("this PyTorch does not use GNU's OpenMP")
    assert f"GOMP_SPINCOUNT = '{spin}'" in run.stderr and run.stdout.strip() == str(chosen.get("GOMP_SPINCOUNT"))
