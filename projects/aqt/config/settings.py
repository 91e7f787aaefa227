"""The settings that belong to no single part: those of a run, and those that `aqt.config.lazy` turns into objects."""

from aqt.runtime.settings import AMOUNT, CHANCE, COUNT, Range, Settings, setting


class TrainSettings(Settings, section="SOLVER", node="train"):
    """The `train` section of a LazyConfig, which `aqt.engine` reads."""

    output_dir: str = setting("./output", "the run's folder", key="OUTPUT_DIR", affects_training=False)
    # On a resume, these two and `max_iter` are checked against the checkpoint.
    init_checkpoint: str = setting(
        "timm/resnet50.tv_in1k",
        'a [file or a hub model](checkpoints.md) to start from; `""` for none',
        key="MODEL.WEIGHTS",
        affects_training=False,
    )
    init_classes: tuple = setting(
        (),
        "the order of the classes in `WEIGHTS`, if the file does not state it",
        key="MODEL.WEIGHTS_CLASSES",
        affects_training=False,
    )
    compile: bool = setting(
        False,
        "`torch.compile` for the transformer's and the alignments' layers",
        key="MODEL.COMPILE",
        affects_training=False,
    )
    seed: int = setting(
        42, "of the weights, the images' order, augmentation and dropout. -1 draws one", Range(-1, 2**32), key="SEED"
    )
    max_iter: int = setting(18550, "the number of steps", COUNT, affects_training=False)
    burn_in: float = setting(0.0, "the first steps, or share of the run, without alignment and self-training", AMOUNT)
    views_start: float = setting(
        0.0, "the step, or share of the run, at which strong views begin", AMOUNT, key="INPUT.STRONG.START"
    )
    images_per_pass: int = setting(
        0,
        "the most images in one forward pass. 0 is a pass for each domain. A whole step that fits is one pass",
        AMOUNT,
        key="SOLVER.IMS_PER_PASS",
        affects_training=False,
    )
    clip_norm: float = setting(
        0.1, "the limit on the norm of the whole gradient", AMOUNT, key="SOLVER.CLIP_GRADIENTS.CLIP_VALUE"
    )
    precision: str = setting(
        "auto", "or float32, bfloat16 or float16. Evaluation follows it", key="SOLVER.AMP.DTYPE", affects_training=False
    )
    checkpoint_period: int = setting(
        2000, "steps between checkpoints. 0 saves only the final one", AMOUNT, affects_training=False
    )
    checkpoints_to_keep: int = setting(3, "besides the final one. 0 keeps all", AMOUNT, affects_training=False)
    eval_period: int = setting(
        0, "steps between evaluations. 0 evaluates only at the end", key="TEST.EVAL_PERIOD", affects_training=False
    )
    vis_period: int = setting(
        0,
        "steps between [pictures in TensorBoard](visualizing.md#tensorboard). 0 is none",
        AMOUNT,
        key="VIS_PERIOD",
        affects_training=False,
    )
    feature_cache_gb: float = setting(
        20.0,
        "the most disk that a [frozen backbone's features](dino.md#the-feature-cache) may take. 0 is no cache",
        AMOUNT,
        key="FEATURE_CACHE.GB",
        affects_training=False,
    )
    feature_cache_dir: str = setting(
        "", "their folder, if not `aqt/features` in the user's cache", key="FEATURE_CACHE.DIR", affects_training=False
    )
    log_period: int = setting(20, "steps between lines in the log", COUNT, key="LOG_PERIOD", affects_training=False)


class SwitchSettings(Settings):
    """Detectron2's switches, which decide what other settings mean."""

    meta_architecture: str = setting(
        "AQT", "for another, edit `model` in a LazyConfig", ("AQT",), key="MODEL.META_ARCHITECTURE"
    )
    detector: str = setting(
        "DeformableDETR", "or `DETR`, or [one of your own](extending.md)", key="MODEL.DETECTOR.NAME"
    )
    clips: bool = setting(True, "whether to clip the gradient", key="SOLVER.CLIP_GRADIENTS.ENABLED")
    mixed_precision: bool = setting(True, "false is float32", key="SOLVER.AMP.ENABLED", affects_training=False)


class BackboneSettings(Settings, section="MODEL.RESNETS"):
    """Those of Detectron2's backbone keys for which aqt has its own default or check. The others work too."""

    name: str = setting("build_resnet_backbone", "any backbone in Detectron2's registry", key="MODEL.BACKBONE.NAME")
    freeze_at: int = setting(2, "how many of its first stages do not train", key="MODEL.BACKBONE.FREEZE_AT")
    depth: int = setting(50, "the ResNet's depth. Detectron2's other `RESNETS` and `FPN` keys work too")
    norm: str = setting("FrozenBN", "its normalisation")
    out_features: list = setting(["res3", "res4", "res5"], "the stages that the detector reads")
    stride_in_1x1: bool = setting(
        False,
        "false for torchvision's and timm's weights",
        lazy_key="model.detector.backbone.RESNETS.STRIDE_IN_1X1",
        must_match_weights=True,
    )
    res5_dilation: int = setting(
        1,
        "2 keeps the last stage at a stride of 16",
        lazy_key="model.detector.backbone.RESNETS.RES5_DILATION",
        must_match_weights=True,
    )


class AlignmentSettings(Settings, section="MODEL.ADAPTATION"):
    """The settings of the four alignments. Their sizes follow the detector's."""

    space_weight: float = setting(
        0.0,
        "the weight of the space [alignment](method.md). 0 switches it off",
        AMOUNT,
        lazy_key="model.adapters.space.weight",
    )
    channel_weight: float = setting(
        0.0, "the same for channel alignment", AMOUNT, lazy_key="model.adapters.channel.weight"
    )
    instance_weight: float = setting(
        0.0, "the same for instance alignment", AMOUNT, lazy_key="model.adapters.instance.weight"
    )
    backbone_weight: float = setting(
        0.0, "the same for backbone alignment", AMOUNT, lazy_key="model.adapters.backbone.weight"
    )
    gamma: float = setting(0.0, "the three query losses are multiplied by (1 - p_true)^gamma")
    pooled_side: int = setting(
        16, "a channel token is a map pooled to this side", COUNT, lazy_key="model.adapters.channel.pooled_side"
    )


class DataSettings(Settings, section="DATASETS"):
    """Which images a run reads, and how many at a time."""

    train: tuple = setting((), "one or more [names or label paths](datasets.md) to train on")
    train_images: tuple = setting((), "an image folder for each, where the layout does not show it")
    target: tuple = setting((), "one or more image folders or names to adapt to. Only their images are read")
    held_out: int = setting(
        0,
        "so many images of `TRAIN` and of `TARGET`, and at most a fifth of each, are left out of training",
        AMOUNT,
        lazy_key="dataloader.train.records.held_out",
    )
    test: tuple = setting(
        (), "names or label paths to score on", lazy_key="dataloader.test.datasets", affects_training=False
    )
    test_images: tuple = setting(
        (), "an image folder for each", lazy_key="dataloader.test.images", affects_training=False
    )
    batch_size: int = setting(
        8,
        "labelled images in a step, over all processes. Adaptation adds as many target images",
        COUNT,
        key="SOLVER.IMS_PER_BATCH",
        lazy_key="dataloader.train.total_batch_size",
    )
    workers: int = setting(
        4,
        "for each loader of each process, and at most one for each core",
        AMOUNT,
        key="DATALOADER.NUM_WORKERS",
        lazy_key="dataloader.train.workers",
        affects_training=False,
    )
    distinct_views: int = setting(
        0,
        "training repeats this many augmented images, so that cached features serve again. 0 repeats none",
        AMOUNT,
        key="DATALOADER.DISTINCT_VIEWS",
        lazy_key="dataloader.train.distinct_views",
    )
    shared_order: bool = setting(
        False, "source and target draw the same indices, as in the Foggy recipes", key="DATALOADER.SHARED_ORDER"
    )


class InputSettings(Settings, section="INPUT"):
    """Resizing and the usual augmentation, which training applies in this order to both domains."""

    random_flip: str = setting(
        "horizontal", "half of the images are flipped, before any crop", ("horizontal", "vertical", "none")
    )
    crop: bool = setting(True, "whether to crop, before the final resize", key="INPUT.CROP.ENABLED")
    crop_probability: float = setting(0.5, "the chance that an image is cropped", CHANCE, key="INPUT.CROP.PROBABILITY")
    size_before_crop: tuple = setting(
        (400, 500, 600), "the short side is resized to one of these before a crop", key="INPUT.CROP.MIN_SIZE_BEFORE"
    )
    crop_type: str = setting(
        "absolute_range",
        "as in Detectron2",
        ("absolute", "absolute_range", "relative", "relative_range"),
        key="INPUT.CROP.TYPE",
    )
    crop_size: list = setting([384, 600], "as in Detectron2", key="INPUT.CROP.SIZE", length=2)
    min_size_train: tuple = setting(tuple(range(480, 801, 32)), "the short side of a training image")
    min_size_train_sampling: str = setting("choice", "how the short side is drawn", ("choice", "range"))
    max_size_train: int = setting(1333, "the limit on its long side")
    min_size_test: int = setting(800, "the short side at test time, where nothing else changes", affects_training=False)
    max_size_test: int = setting(1333, "the limit on the long side at test time", affects_training=False)
