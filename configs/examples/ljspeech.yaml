# LJSpeech's layout: wavs/ID.wav, and a metadata.csv of `id|text|normalised text` with no header.
manifest: metadata.csv
csv: {delimiter: "|", header: false, quoting: false, names: [id, text, normalized_text]}
key: id
columns: {id: string}
assets:
  audio: {type: audio, path: "wavs/{id}.wav"}
card: {task_categories: [text-to-speech], language: [en]}
