# A plain image folder. With no manifest, each image is a row, and its folders give the rest:
#
#   train/cat/0001.jpg    split train, label cat
#   test/dog/0002.jpg     split test, label dog
#
#   shardship upload configs/examples/image-folder.yaml --root ~/pets --repo acme/pets

# root: ../../data/pets    # relative to this file; --root overrides it
# repo: acme/pets          # a new repo is private, unless `private: false`
card: {task_categories: [image-classification]}
check: quick               # `full` decodes every image
