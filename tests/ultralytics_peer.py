"""Runs the real Ultralytics, in a process of its own: `python -m tests.ultralytics_peer COMMAND ARGUMENTS...`.

It is under the AGPL, and only ever a peer to compare with. Its last line of output is the command's result as JSON.
"""

import importlib.metadata
import json
import os
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tempfile.gettempdir()}

import torch

# It asks for torchvision's version, and takes NMS from there if it is imported. Its own NMS stands in.
_version = importlib.metadata.version
with mock.patch("importlib.metadata.version", lambda name: "0.28.0" if name == "torchvision" else _version(name)):
    from ultralytics import YOLO, settings
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.nms import TorchNMS
sys.modules["torchvision"] = types.ModuleType("torchvision")
sys.modules["torchvision"].ops = types.SimpleNamespace(nms=TorchNMS.nms)
settings.update(sync=False)


def predict(folder, threshold, *images):
    import openvino as ov

    def compile_in_f32(core, model, device_name, config):
        """The runtime's default is bf16 on a CPU that has it."""
        return compile_model(core, model, "CPU", config | {"INFERENCE_PRECISION_HINT": "f32"})

    compile_model = ov.Core.compile_model
    with mock.patch.object(ov.Core, "compile_model", compile_in_f32):
        results = [YOLO(folder).predict(image, conf=float(threshold), verbose=False)[0] for image in images]
    return [
        {
            "labels": [result.names[int(index)] for index in result.boxes.cls],
            "boxes": result.boxes.xyxy.tolist(),
            "scores": result.boxes.conf.tolist(),
            "keypoints": result.keypoints and result.keypoints.data.tolist(),
        }
        for result in results
    ]


def export(checkpoint, size):
    return YOLO(checkpoint).export(format="openvino", imgsz=int(size))


def architectures(folder, options_by_name):
    """Exports with random weights, whose cells differ in their scores and find boxes of a few cells."""
    os.chdir(folder)
    exported = []
    for name, options in json.loads(options_by_name).items():
        torch.manual_seed(0)
        model = YOLO(f"{name}.yaml")
        head = model.model.model[-1]
        with torch.no_grad():
            for layer in model.model.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.bias.fill_(2)  # nearly linear activations don't magnify rounding from layer to layer
            for branch in [*head.cv2, *getattr(head, "one2one_cv2", [])]:
                branch[-1].bias.copy_(1 - 0.5 * torch.arange(head.reg_max).repeat(4))
        # BatchNorm without statistics would let the image fade out.
        images = torch.nn.functional.interpolate(torch.rand(8, 3, 4, 4), 128) * 0.8 + torch.rand(8, 3, 128, 128) * 0.2
        torch.optim.swa_utils.update_bn([images], model.model)
        exported.append(str(Path(model.export(format="openvino", imgsz=160, **options)).absolute()))
    return exported


def train(architecture, weights, data, size, epochs, seed):
    """With its defaults, but for what only takes time. The run is written to `peer` beside the weights."""
    model, start = DetectionModel(architecture, verbose=False), Path(weights).with_name("checkpoint.pt")
    missing, _ = model.load_state_dict(torch.load(weights), strict=False)
    assert all("one2one" not in key and ".23." in key for key in missing), missing  # a file lacks the second head
    torch.save({"model": model, "train_args": {}}, start)
    options = {"imgsz": int(size), "epochs": int(epochs), "seed": int(seed), "device": "cpu", "workers": 0}
    with mock.patch("torch.set_num_threads"), mock.patch("ultralytics.data.utils.check_font"):
        YOLO(start).train(data=data, project=start.parent, name="peer", exist_ok=True, plots=False, **options)


if __name__ == "__main__":
    print(
        json.dumps(
            {"predict": predict, "export": export, "architectures": architectures, "train": train}[sys.argv[1]](
                *sys.argv[2:]
            )
        )
    )
