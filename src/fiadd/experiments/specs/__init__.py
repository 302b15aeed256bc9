"""For each stage, the settings that it receives and what else its key covers.

Each function is named after its stage and takes the wildcards of that stage's rule. Importing its
module registers it.
"""

from fiadd.experiments.specs import classification, diagnosis, ready_detector
from fiadd.experiments.specs.registry import get_job_spec

__all__ = ["classification", "diagnosis", "get_job_spec", "ready_detector"]
