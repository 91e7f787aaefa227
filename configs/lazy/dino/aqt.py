from aqt.config import lazy_recipe

model, dataloader, optimizer, lr_multiplier, train = lazy_recipe("dino/aqt.yaml")
