"""Lets Detectron2 and fvcore import on a PyTorch that has no `torch.jit.script`, as 2.16 has none.

Both use it as a decorator on functions that also run as plain Python. Import this module before either of them.
`aqt install-detectron2` copies it into Detectron2, so it must not import aqt.
"""

import torch

if not hasattr(torch.jit, "script"):
    vars(torch.jit)["script"] = lambda obj, *args, **kwargs: obj
