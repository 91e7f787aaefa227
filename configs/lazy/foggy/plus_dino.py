from aqt.config import lazy_recipe

model, dataloader, optimizer, lr_multiplier, train = lazy_recipe("foggy/plus_dino.yaml")
