"""Every estimator, by name. The files in this package's folders are found without being listed anywhere."""

from importlib import import_module

from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.settings import ESTIMATOR_FOLDERS

REGISTRY: dict[str, Estimator] = {
    name: import_module(f"unseen.evaluation.estimators.{folder}.{name}").ESTIMATOR
    for folder, names in ESTIMATOR_FOLDERS.items()
    for name in names
}
