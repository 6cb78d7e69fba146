"""COCO keeps images, objects and categories in three lists. Joining them needs a hook."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shardship import Context

SPLITS = {"train": "train2017", "validation": "val2017"}


def rows(ctx: Context) -> Iterator[dict[str, Any]]:
    for split, folder in SPLITS.items():
        if not (path := ctx.find(f"annotations/instances_{folder}.json")):
            ctx.notice(f"{folder} has no annotations, and is left out.")
            continue
        coco = json.loads(ctx.read(path))
        names = {category["id"]: category["name"] for category in coco["categories"]}
        objects = defaultdict(list)
        for each in coco["annotations"]:
            kept = {key: each.get(key) for key in ("id", "bbox", "area", "iscrowd", "segmentation")}
            objects[each["image_id"]].append(kept | {"category": names[each["category_id"]]})
        for image in coco["images"]:
            yield {
                "split": split,
                "image_id": image["id"],
                "image": f"{folder}/{image['file_name']}",
                "width": image["width"],
                "height": image["height"],
                "objects": objects[image["id"]],
            }
