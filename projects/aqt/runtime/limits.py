"""How large and how deep an input may be. docs/datasets.md states the same numbers."""

MIB = 2**20

IMAGE_PIXELS = 178_956_970  # Pillow's own limit, which another library in the process may switch off
IMAGE_SIDE_RATIO = 200  # a thinner strip, resized by its short side, would fill the memory

COCO_BYTES = 2048 * MIB  # also of a Label Studio file; parsing takes several times as much memory
CVAT_BYTES = 512 * MIB  # the same
LABELME_BYTES = 128 * MIB  # a file may hold a copy of its image
IMAGE_LIST_BYTES = 256 * MIB
IMAGE_LABELS_BYTES = 16 * MIB  # of one image: a YOLO, KITTI or Pascal VOC file, or a BDD100k frame
SETTINGS_BYTES = MIB  # a data.yaml, a list of classes, or a recipe together with its bases

RECIPE_FILES = 100  # a base counts each time that it is named
NESTING = 32  # of YAML and XML; Python's JSON parser has a limit of its own
