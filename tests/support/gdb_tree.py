"""Write a tiny, synthetic GDB bundle in which all 39 benchmarks load.

The generator keeps its own list of the files that each sample names, so that a test can hold a
release against something other than the hook's idea of a path.
"""

import csv
import io
import json
import posixpath
from collections import defaultdict

from gdb.registry import BenchmarkRegistry

from tests.support import layout2_tree
from tests.support.media import SVG, clip, picture

REGISTRY = BenchmarkRegistry()
REGISTRY.discover()
URL = "http://127.0.0.1:9/remote.png"  # never fetched
ANSWERS = {  # the benchmarks that share one CSV loader
    "category-1": "Café menu",
    "category-2": "/r/design wants a poster",  # text, though it starts as a path does
    "layout-4": "16:9",
    "layout-5": "7",
    "layout-6": "text",
    "layout-7": '[{"bbox": [1, 2, 3, 4], "label": "image"}]',
    "typography-1": "Inter",
    "typography-2": "#102030",
    "typography-3": '{"font_size": 12.5, "line_height": NaN}',
    "typography-4": '[{"start": 0, "end": 2}]',
    "typography-5": '{"is_curved": true}',
    "typography-6": '{"angle": -30}',
}


def folder_of(name):
    meta = REGISTRY.get(name).meta
    return f"benchmarks/{meta.data_subpath or meta.domain}"


class Bundle:
    """`named[benchmark]` has, for each sample in order, its files as paths from root."""

    def __init__(self, root):
        self.root, self.named = root, defaultdict(list)
        for part in (plain, svg_and_lottie, templates, temporal, intents, completion, pairs, edits):
            part(self)

    def write(self, path, content):
        if not isinstance(content, bytes):
            content = json.dumps(content, ensure_ascii=False).encode()
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def sample(self, name, *paths, base=None):
        """Record a sample's files, and make those that are not there yet, no two alike."""
        base = folder_of(name) if base is None else base
        paths = [posixpath.normpath(posixpath.join(base, path)) for path in paths]
        self.named[name].append(sorted(set(paths)))
        for path in paths:
            if not (self.root / path).exists():
                self.write(path, content_for(path))

    def manifest(self, name, content, file=None):
        self.write(f"{folder_of(name)}/{file or f'{name}.json'}", content)

    def table(self, name, rows, file="samples.csv"):
        writer = csv.DictWriter(text := io.StringIO(), rows[0])
        writer.writeheader()
        writer.writerows(rows)
        self.manifest(name, text.getvalue().encode(), file)


def content_for(path):
    match posixpath.splitext(path)[1]:
        case ".mp4":
            return clip(path)
        case ".json":
            return {"layout": path}
        case ".svg":
            return SVG + f"<!-- {path} -->".encode()
        case suffix:
            return picture(path, kind="JPEG" if suffix == ".jpg" else "PNG")


def question(sample_id, path, answer, **more):
    row = {"sample_id": sample_id, "prompt": "Look,\nthen answer.", "image_path": path}
    return row | {"expected_output": answer} | more


def plain(bundle):
    for name, answer in ANSWERS.items():
        images = {"a": f"lica-data/images/{name}/新春 a.png", "b": "lica-data/images/shared.jpg"}
        bundle.table(name, [question(each, images[each], answer) for each in "aba"])
        for each in "aba":
            bundle.sample(name, images[each], base="")


def svg_and_lottie(bundle):
    code = SVG.decode()
    bundle.manifest("svg-1", SVG, "assets/asked.svg")
    ask = {"question": "Which shape?", "option": {"A": "Triangle", "B": "Ring"}, "answer": "a"}
    questions = {f"{kind}_{n}": ask for kind in ("perceptual", "semantic") for n in (1, 2)}
    entry = {"svg_path": "assets/asked.svg", "image_path": "assets/asked.png"}
    for name in ("svg-1", "svg-2"):
        bundle.manifest(name, [entry | {"questions": questions}])
        bundle.sample(name, "assets/asked.png")
        bundle.sample(name, "assets/asked.png")
    for name, item in {
        "svg-3": {"bug_svg": code[:-1], "ground_truth": code, "error_type": "tag"},
        "svg-4": {"origin_svg": f" {code}", "opti_svg": code, "opti_ratio": 0.9},
        "svg-5": {"original": code, "modified": code.replace("4", "5"), "command": "Widen it"},
    }.items():
        bundle.manifest(name, [item])
        bundle.sample(name)
    for name in ("svg-6", "svg-7", "svg-8", "lottie-1", "lottie-2"):
        item = {"question": ["A triangle"], "answer": code if "svg" in name else {"layers": []}}
        first, second = f"assets/{name}.png", f"assets/{name}.jpg"
        absolute = str(bundle.root / folder_of(name) / second)
        bundle.manifest(name, [item, item | {"image": first}, item | {"image": absolute}])
        for paths in ([], [first], [second]):
            bundle.sample(name, *paths)


def templates(bundle):
    index = {"a": "t1", "b": "t1", "c": "t2", "unused": "t2"}
    head = {"data_root": "lica-data", "layout_index": index}

    def behind(name, ids):
        kinds = (("images", "png"), ("layouts", "json"))
        paths = [f"{kind}/{index[i]}/{i}.{suffix}" for i in ids for kind, suffix in kinds]
        bundle.sample(name, *paths, base="lica-data")

    pairs = [{"layout_a": "a", "layout_b": b, "label": int(b == "b")} for b in ("b", "unlisted")]
    bundle.manifest("template-1", head | {"pairs": pairs})
    behind("template-1", "ab")
    behind("template-1", "a")
    query = {"reference": "a", "candidates": ["b", "c", "unlisted"], "relevant": ["b"]}
    bundle.manifest("template-2", head | {"queries": [query]})
    behind("template-2", "abc")
    clusters = {"layouts": ["a", "c"], "cluster_labels": [0, 1]}
    bundle.manifest("template-3", head | {"problems": [clusters]})
    behind("template-3", "ac")

    images = ["images/t1/a.png", "images/t1/b.png"]
    layout = {"components": [{"type": "IMAGE", "src": URL, "style": {"mask": "none"}}]}
    logo = str(bundle.root / "lica-data/images/logo.png")
    style = {"context_image_paths": images, "image_srcs": [URL, logo], "skeleton": layout}
    bundle.manifest("template-4", head | {"problems": [style | {"ground_truth": layout}]})
    bundle.sample("template-4", *images, "images/logo.png", base="lica-data")
    colour = {"source_image_paths": images, "designated_layout": layout, "target_palette": ["#fff"]}
    bundle.manifest("template-5", head | {"problems": [colour, {"designated_layout": layout}]})
    bundle.sample("template-5", *images, base="lica-data")
    bundle.sample("template-5")


def temporal(bundle):
    order = question("s", "", "[2, 4, 1, 3]", shuffle_permutation="[2, 0, 3, 1]")
    bundle.table("temporal-1", [order])
    bundle.sample("temporal-1", *(f"keyframes/s/image_{n}.jpg" for n in (1, 2, 3, 4)))
    for name, answer in (("temporal-2", "fade"), ("temporal-3", '{"duration": 0.5}')):
        video = f"lica-data/videos/{name}.mp4"
        bundle.table(name, [question("s", video, answer, component_id=c) for c in ("video", "c1")])
        bundle.sample(name, video, base="")
        bundle.sample(name, video, base="")
    still = {"static_image_path": "lica-data/images/still.png"}
    motion = {"motion_type": "pop", "component_index": 1, "component_type": "TEXT"}
    for name, more in {
        "temporal-4": still,
        "temporal-5": still | motion,
        "temporal-6": {"aspect_ratio": "9:16", "target_width": 9, "target_height": 16},
    }.items():
        video = f"lica-data/videos/{name}.mp4"
        bundle.table(name, [question("s", video, "", **more)])
        bundle.sample(name, video, *(more[key] for key in still if key in more), base="")


def intents(bundle):
    rows = [
        {"sample_id": "named", "reference_image": "refs/1.png", "component_render_dir": "parts"},
        {"sample_id": "by-id", "prompt": "Draw it."},
        {"sample_id": "remote", "reference_image": URL},
    ]
    rows = [row | {"intent": "A poster", "width": 4, "height": 3} for row in rows]
    bundle.manifest("layout-1", {"samples": rows}, "layout2_manifest.json")
    bundle.sample("layout-1", "refs/1.png", "parts/1.png", "parts/deep/2.svg")
    bundle.sample("layout-1", "images/by-id.jpg", "component_renders/by-id/1.png")
    bundle.sample("layout-1")


def completion(bundle):
    design = layout2_tree.Design(bundle.root / layout2_tree.TASK_DIR, seed=0, index=0, scale=0.1)
    for mode in ("single", "multiple"):
        row = design.sample(mode)
        bundle.manifest("layout-2", [row], f"layout_{mode}_manifest.json")
        parts = [c[key] for c in row["components"] for key in ("tight_crop_asset", "source_render")]
        bundle.sample("layout-2", row["input_composite"], row["ground_truth_image"], *parts)


def pairs(bundle):
    layers = [{"type": kind, "style": {"width": 20, "height": 9}} for kind in ("IMAGE", "TEXT")]
    for side, height in (("tall", 80), ("square", 40), ("remote", 90)):
        layout = {
            "layout_metadata": {"width": 40, "height": height},
            "layout_config": {"components": layers},
            "layout_remotion_image_url": URL,
        }
        bundle.manifest("layout-3", layout, f"layouts/{side}.json")

    def renders(side, folder=None):
        return [f"{folder or f'component_renders/{side}'}/{side}_component_{n}.png" for n in (0, 1)]

    square = {"id": "square", "image_path": "../square.png", "component_render_dir": "parts"}
    rows = [{"a": {"id": side}, "b": square} for side in ("tall", "remote")]
    file = "manifests/g4_firestore_image_gen_pairs_manifest.json"
    bundle.manifest("layout-3", {"pairs": rows}, file)
    target = ["../square.png", *renders("square", "parts")]
    bundle.sample("layout-3", "images/tall.png", *renders("tall"), *target)
    bundle.sample("layout-3", *renders("remote"), *target)


def edits(bundle):
    def files(name, stem, *keys):
        paths = {key: f"{key}/{name}-{stem}.png" for key in ("mask", "ground_truth_image", *keys)}
        bundle.sample(name, *paths.values())
        return {"sample_id": stem, "text": "Sale"} | paths

    rows = [
        files("layout-8", "a", "masked_layout", "reference_asset"),
        files("layout-8", "b", "masked_layout") | {"mode": "description", "alt": "A cat"},
    ]
    bundle.manifest("layout-8", {"samples": rows}, "g15_object_insertion_manifest.json")
    rows = [files("typography-7", stem, "input_image") for stem in "ab"]
    bundle.table("typography-7", rows, "g10_text_inpaint_manifest.csv")
    rows = [
        files("typography-8", "a", "input_image", "layout_context_image"),
        files("typography-8", "b") | {"style_spec": {"fontSize": "12px"}},
    ]
    bundle.manifest("typography-8", rows, "g10_text_element_manifest.json")
