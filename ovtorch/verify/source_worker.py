"""Runs a model's Python file in a process of its own: `source_worker.py net.py job.pt`. It rewrites `job.pt`."""

import importlib.util
import sys

import torch


def main(path: str, job_path: str) -> None:
    job = torch.load(job_path)
    sys.path[:] = job["path"]  # for custom ops
    torch.set_num_threads(job["threads"])  # their number decides the order of sums
    spec = importlib.util.spec_from_file_location("exported_model", path)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model = module.load().to(job["device"])
    torch.manual_seed(0)
    with torch.no_grad():
        results = [model(*inputs) for inputs in job["steps"]]
    torch.save([list(result) if isinstance(result, tuple) else [result] for result in results], job_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
