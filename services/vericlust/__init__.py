"""Clustering on machines you do not trust, with a signed verdict on every result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vericlust.auditing import audit as audit
    from vericlust.client import Client as Client
    from vericlust.deployment.access_rules import acl as acl
    from vericlust.deployment.backup import backup as backup
    from vericlust.deployment.restore import restore as restore
    from vericlust.deployment.rotation import rotate as rotate
    from vericlust.each import submit_each as submit_each
    from vericlust.estimators import EncryptedMeanShift as EncryptedMeanShift
    from vericlust.estimators import KMeans as KMeans
    from vericlust.jobs import Job as Job
    from vericlust.jobs import Outcome as Outcome
    from vericlust.results.model import Model as Model
    from vericlust.results.model import Prediction as Prediction
    from vericlust.results.model_file import load_model as load_model
    from vericlust.results.outputs import save_result as save_result
    from vericlust.results.prediction import predict as predict
    from vericlust.results.verification import Verification as Verification
    from vericlust.results.verification import verify_receipt as verify_receipt
    from vericlust.running import run as run
    from vericlust.starts import auto_n_init as auto_n_init
    from vericlust.sweeps.sweep import Sweep as Sweep
    from vericlust.sweeps.sweep import choose_k as choose_k
    from vericlust_common.errors import InputError as InputError
    from vericlust_common.errors import RejectedError as RejectedError
    from vericlust_common.errors import UnfinishedError as UnfinishedError
    from vericlust_common.errors import VericlustError as VericlustError
    from vericlust_common.kmeans.spec import KMeansSpec as KMeansSpec
    from vericlust_common.meanshift.spec import MeanShiftSpec as MeanShiftSpec
    from vericlust_common.protocol.receipts import Receipt as Receipt
    from vericlust_common.protocol.records import JobOptions as JobOptions

# Imported on first use, so that the command line starts without scikit-learn or Redis.
_HOMES = {
    "audit": "vericlust.auditing",
    "Client": "vericlust.client",
    "backup": "vericlust.deployment.backup",
    "restore": "vericlust.deployment.restore",
    "submit_each": "vericlust.each",
    "rotate": "vericlust.deployment.rotation",
    "acl": "vericlust.deployment.access_rules",
    "EncryptedMeanShift": "vericlust.estimators",
    "KMeans": "vericlust.estimators",
    "Job": "vericlust.jobs",
    "Outcome": "vericlust.jobs",
    "run": "vericlust.running",
    "Model": "vericlust.results.model",
    "Prediction": "vericlust.results.model",
    "load_model": "vericlust.results.model_file",
    "save_result": "vericlust.results.outputs",
    "predict": "vericlust.results.prediction",
    "auto_n_init": "vericlust.starts",
    "Sweep": "vericlust.sweeps.sweep",
    "choose_k": "vericlust.sweeps.sweep",
    "Verification": "vericlust.results.verification",
    "verify_receipt": "vericlust.results.verification",
    "InputError": "vericlust_common.errors",
    "RejectedError": "vericlust_common.errors",
    "UnfinishedError": "vericlust_common.errors",
    "VericlustError": "vericlust_common.errors",
    "KMeansSpec": "vericlust_common.kmeans.spec",
    "MeanShiftSpec": "vericlust_common.meanshift.spec",
    "Receipt": "vericlust_common.protocol.receipts",
    "JobOptions": "vericlust_common.protocol.records",
}


def __getattr__(name: str) -> Any:
    if name == "studies":
        return import_module("vericlust.studies")
    if name not in _HOMES:
        raise AttributeError(f"module 'vericlust' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "studies"])
