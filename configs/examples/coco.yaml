# COCO's layout: train2017/, val2017/ and annotations/instances_*.json. A row for each image.
source: coco.py:rows
split: {column: split}
drop: [split]
key: image_id
columns:
  objects[].category: class_label
  objects[].segmentation: json   # polygons in some objects, run lengths in others
assets:
  image: image
card: {task_categories: [object-detection]}
