# Images with their captions in text files beside them: a/1.jpg and a/1.txt.
card: {task_categories: [text-to-image]}
assets:
  file_name: {type: image, as: image}
  caption: {type: text, path: "{file_name.stem}.txt"}
