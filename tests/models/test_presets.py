import json
import subprocess
import sys

import pytest

from fiadd.models.presets import PresetRequest, select_preset


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize(
    ("row_count", "text_length", "model_type", "expected"),
    [
        (100, 100, "bert", ("frozen", False)),
        (400, 100, "bert", ("frozen", True)),
        (700, 100, "bert", ("tuned", True)),
        (5000, 100, "bert", ("tuned", True)),
        (16_000, 130, "bert", ("tuned", True)),  # EDOS
        (5000, 100, "electra", ("frozen", True)),
        (100_000, 400, "bert", ("frozen", True)),
    ],
)
def test_auto_preset_depends_on_dataset_size_and_encoder(
    make_encoder, row_count, text_length, model_type, expected
):
    config_path = make_encoder(model_type) / "config.json"
    sizes = {"hidden_size": 768, "num_hidden_layers": 12}
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | sizes))
    request = PresetRequest("auto", {"encoder": str(config_path.parent)})
    name, config = select_preset(request, ["x" * text_length] * row_count, row_count, 3)
    assert (name, config.calibrate) == expected
    assert config.depth is None


@pytest.mark.skipif(sys.version_info < (3, 15), reason="requires lazy imports")
def test_presets_import_neither_torch_nor_numpy():
    script = "import sys, fiadd.models.presets; assert not {'torch', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
