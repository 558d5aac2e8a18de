"""Has detectron2 write checkpoints and its own predictions. Run it with a Python that has detectron2.

detectron2_reference.py FOLDER NAME...    fills FOLDER/NAME for test_detectron2.py
detectron2_reference.py --record          rewrites detectron2_results.json
"""

import json
import sys
import tempfile
from pathlib import Path

import detectron2_models as models
import numpy as np
import torch
from detectron2 import model_zoo
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data.detection_utils import read_image
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from detectron2.solver import build_lr_scheduler, build_optimizer
from mask_files import encode


def layout_of(state, config):
    norms = [name.split(".norm.") for name in state if ".norm." in name]
    return {
        "shapes": {name: list(tensor.shape) for name, tensor in state.items() if ".norm." not in name},
        "normed": sorted({layer for layer, _ in norms}),
        "norm_tensors": sorted({part for _, part in norms}),
        "pixel_std": config.MODEL.PIXEL_STD[0],
    }


def rows_of(found):
    def rounded(values, digits):
        return values.double().numpy().round(digits).tolist()

    fields = {"box": rounded(found.pred_boxes.tensor, 4), "score": rounded(found.scores, 6)}
    fields["label"] = found.pred_classes.tolist()
    if found.has("pred_masks"):
        fields["mask"] = [encode(np.asarray(mask)) for mask in found.pred_masks]
    if found.has("pred_keypoints"):
        fields["keypoints"] = rounded(found.pred_keypoints, 5)
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def run(name, folder):
    folder.mkdir(parents=True)
    config = get_cfg()
    is_of_zoo = name in models.ZOO
    file = model_zoo.get_config_file(models.ZOO[name]) if is_of_zoo else models.write_config(name, folder)
    config.merge_from_file(str(file))
    config.merge_from_list(["MODEL.DEVICE", "cpu", "MODEL.WEIGHTS", str(folder / "model_final.pth")])
    (folder / "config.yaml").write_text(config.dump())

    model = build_model(config)
    layout = layout_of(model.state_dict(), config)
    model.load_state_dict({key: torch.from_numpy(x) for key, x in models.seeded_weights(layout).items()})
    optimizer = build_optimizer(config, model)
    trainer = {"optimizer": optimizer, "scheduler": build_lr_scheduler(config, optimizer)}
    DetectionCheckpointer(model, str(folder), **trainer).save("model_final", iteration=1)

    predictor = DefaultPredictor(config)
    images = models.write_images(folder)[: 1 if is_of_zoo else None]
    rows = [rows_of(predictor(read_image(str(image), "BGR"))["instances"]) for image in images]
    (folder / "results.json").write_text(json.dumps(rows))
    return {"layout": layout, "results": rows}


if __name__ == "__main__":
    if sys.argv[1:] == ["--record"]:
        with tempfile.TemporaryDirectory() as scratch:
            lines = [f'"{name}": {json.dumps(run(name, Path(scratch, name)))}' for name in models.MODELS]
        Path(__file__).with_name("detectron2_results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    else:
        for name in sys.argv[2:]:
            run(name, Path(sys.argv[1], name))
