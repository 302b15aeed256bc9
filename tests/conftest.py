import os
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

ROOT = Path(__file__).parents[1]
MIRROR = Path(os.environ.get("FIADD_MIRROR") or ROOT.parent / "shared" / "mirror").resolve()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden",
        action="store_true",
        help="Record the golden values of the stages whose version was raised.",
    )


def require_data_directory(path):
    """Skip the test if `path` is missing, or fail it if FIADD_MIRROR is set."""
    if not path.is_dir():
        stop_test = pytest.fail if os.environ.get("FIADD_MIRROR") else pytest.skip
        stop_test(f"requires the real data in {path}; set FIADD_MIRROR")
    return path


@pytest.fixture(scope="session")
def mirror():
    return require_data_directory(MIRROR)


@pytest.fixture(scope="session")
def reference():
    return require_data_directory(MIRROR.parent / "reference")


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIADD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def float32(monkeypatch):
    """Simulate a CPU without half precision, on which results can be compared exactly."""
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "plain"})


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """Return a function that saves a tiny model whose weights are the same on every machine."""
    import numpy as np
    import torch
    import transformers

    def save_encoder(model_type="bert", auto_class=transformers.AutoModel, **overrides):
        directory = tmp_path_factory.mktemp(model_type)
        characters = [*string.ascii_lowercase, *string.digits]
        tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *characters]
        tokens += [f"##{character}" for character in characters]
        vocabulary = {token: index for index, token in enumerate(tokens)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 64, "vocab_size": len(tokens), "pad_token_id": 1}
        config = transformers.AutoConfig.for_model(model_type, **(sizes | overrides))
        model = auto_class.from_config(config)
        rng = np.random.default_rng(0)
        for name, weight in sorted(model.named_parameters()):
            mean = 1.0 if name.endswith("LayerNorm.weight") else 0.0
            deviation = 1.0 if "word_embeddings" in name else 0.7 / config.hidden_size**0.5
            weight.data = torch.tensor(rng.normal(mean, deviation, weight.shape)).float()
        model.save_pretrained(directory)
        return directory

    return save_encoder


@pytest.fixture(scope="session")
def tiny_encoder(make_encoder):
    """The directory of a two-layer BERT whose tokens are single characters."""
    return make_encoder()


@pytest.fixture(scope="session")
def tiny_peer(make_encoder):
    """The directory of a multi-label classifier like Detoxify's."""
    from transformers import AutoModelForSequenceClassification

    outputs = {0: "toxic", 1: "identity_hate"}
    return make_encoder(auto_class=AutoModelForSequenceClassification, id2label=outputs)


class Checkout:
    """A copy of the project, in which a test runs Snakemake."""

    def __init__(self, directory):
        self.directory = directory

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [sys.executable, "-m", "snakemake", *arguments, "--cores", "2"],
            cwd=self.directory,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, status=0, **environment):
        with self.start(*arguments, **environment) as process:
            output = process.stdout.read()
        assert process.returncode == status, output + self.read_error_logs()
        return output

    def read_error_logs(self):
        logs = (path.read_text() for path in self.directory.glob("logs/**/*.log"))
        return "".join(log for log in logs if "Traceback" in log)

    def list_pending_jobs(self, *arguments):
        """Return "rule dataset objective" for each job of a dry run but the report's."""
        output = self.run("-n", *arguments)
        jobs = re.findall(r"rule (\w+):\n(?:    .*\n)*?    wildcards: (.*dataset=.*)", output)
        return sorted(
            " ".join([rule, *re.findall(r"(?:dataset|objective)=(\w+)", wildcards)])
            for rule, wildcards in jobs
        )

    def edit_params(self, edit):
        path = self.directory / "params.yaml"
        params = yaml.safe_load(path.read_text())
        edit(params)
        path.write_text(yaml.safe_dump(params, sort_keys=False))

    def replace_text(self, name, pattern, replacement):
        path = self.directory / name
        text, count = re.subn(pattern, replacement, path.read_text(), count=1)
        assert count == 1, f"{name} does not match {pattern}"
        path.write_text(text)

    def read_text(self, name):
        return (self.directory / name).read_text()

    def find_path(self, pattern):
        (path,) = self.directory.glob(pattern)
        return path

    def clone(self, directory):
        """Copy as `git clone` and `dvc pull` would: with new times, without Snakemake's state."""
        ignore = shutil.ignore_patterns(".snakemake", "logs")
        return Checkout(shutil.copytree(self.directory, directory, False, ignore, shutil.copy))


@pytest.fixture(scope="session")
def make_checkout(tmp_path_factory):
    def copy_project():
        directory = tmp_path_factory.mktemp("checkout")
        for name in ["src", "workflow", "scripts"]:
            shutil.copytree(ROOT / name, directory / name)
        for name in ["params.yaml", "encoders.lock.json"]:
            shutil.copy(ROOT / name, directory)
        return Checkout(directory)

    return copy_project
