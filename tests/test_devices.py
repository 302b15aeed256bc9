"""Device-dependent code. These tests use the GPU if there is one, and otherwise the CPU."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from fiadd import Encoder, FiADDClassifier
from fiadd.encoding import devices
from fiadd.encoding.attention import compute_attention, group_by_length
from fiadd.encoding.devices import select_device, select_inference_dtype, select_training_dtype
from fiadd.encoding.workers import WorkerPool
from fiadd.errors import FiaddError
from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.kmeans import initialize_centers, run_kmeans
from fiadd.training.loop import select_head_device, train_runs
from fiadd.training.objectives import OBJECTIVES
from fiadd.training.trainer import Trainer

TEXTS = [f"post {n} " * (n % 23) + str(n) for n in range(300)]


@pytest.mark.parametrize("pooling", ["mean", "cls"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta", "mpnet", "electra"])
def test_half_precision_embeddings_match_cpu_float32(
    make_encoder, monkeypatch, model_type, dtype, pooling
):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)  # As on a GPU.
    directory = make_encoder(model_type)
    reference, half_precision = Encoder(directory, pooling), Encoder(directory, pooling)
    reference.device, reference.dtype = torch.device("cpu"), torch.float32
    half_precision.dtype = dtype
    embeddings = (
        torch.from_numpy(encoder.encode(TEXTS[:40])) for encoder in (reference, half_precision)
    )
    assert torch.cosine_similarity(*embeddings).min() > 0.995


@pytest.mark.parametrize("cls_only", [False, True])
def test_packed_attention_and_gradient_match_per_sequence_reference(cls_only):
    lengths, device = [1, 3, 3, 7, 40, 40, 130], select_device()
    qkv = torch.randn(sum(lengths), 3, 2, 16, generator=torch.Generator().manual_seed(0))
    reference, half_precision = qkv.bfloat16().double(), qkv.to(device, torch.bfloat16)
    expected = []
    for text in reference.requires_grad_().split(lengths):
        query, key, value = text.permute(1, 2, 0, 3)
        rows = ((query @ key.mT / 4).softmax(2) @ value).transpose(0, 1).flatten(1)
        expected.append(rows[:1] if cls_only else rows)
    actual = compute_attention(
        half_precision.requires_grad_(), group_by_length(lengths), None, cls_only
    )
    for output in (actual, expected := torch.cat(expected)):
        output.float().sin().sum().backward()
    torch.testing.assert_close(actual.cpu().double(), expected, atol=0.02, rtol=0.02)
    torch.testing.assert_close(
        half_precision.grad.cpu().double(), reference.grad, atol=0.05, rtol=0.05
    )


@pytest.mark.parametrize("model_type", ["mpnet", "electra"])
def test_cudnn_attention_is_disabled_only_during_encoding(make_encoder, model_type):
    encoder = Encoder(make_encoder(model_type))
    is_cudnn_enabled = torch.backends.cuda.cudnn_sdp_enabled
    forward, observed = encoder._network.forward, set()
    encoder._network.forward = lambda texts: observed.add(is_cudnn_enabled()) or forward(texts)
    with threadpool_limits(2):  # Batches then run on worker threads.
        encoder.encode(TEXTS)
    assert (observed, is_cudnn_enabled()) == ({False}, True)


@pytest.mark.parametrize(("row_count", "device"), [(1000, "cpu"), (30 * 15_000, "cuda")])
def test_gpu_is_selected_only_for_enough_work(monkeypatch, row_count, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert select_head_device(row_count, TrainingConfig()).type == device


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_head_learns_with_full_batches(objective):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    inputs = rng.normal(4 * np.eye(3, 20)[labels])
    data = TrainingData(inputs, labels, rng.normal(inputs[labels == 2]), labels == 2)
    config = TrainingConfig(objective=objective, batch_size=None, learning_rate=0.01, patience=None)
    run = Run(1, *np.ones((2, len(labels)), bool))
    [result] = train_runs(data, [run], 3, config, device=select_device())
    assert result.curve[-1].macro_f1 > 0.9


@pytest.mark.parametrize(
    ("has_bfloat16", "inference_dtype", "training_dtype"),
    [(True, torch.bfloat16, torch.bfloat16), (False, torch.float16, torch.float32)],
)
def test_precision_depends_on_gpu_bfloat16_support(
    monkeypatch, has_bfloat16, inference_dtype, training_dtype
):
    monkeypatch.delenv("FIADD_PRECISION", raising=False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    gpu = torch.device("cuda")
    assert select_inference_dtype(gpu) == inference_dtype
    assert select_training_dtype(gpu) == training_dtype


def test_out_of_memory_splits_batches_and_keeps_token_limit(tiny_encoder):
    encoder, failures = Encoder(tiny_encoder), []
    expected, forward = encoder.encode(TEXTS), encoder._network.forward

    def forward_with_memory_limit(texts):
        if sum(map(len, texts)) > 300:
            failures.append(len(texts))
            raise torch.OutOfMemoryError
        return forward(texts)

    encoder._network.forward = forward_with_memory_limit
    np.testing.assert_allclose(encoder.encode(TEXTS), expected, atol=0.02)
    assert failures
    failures.clear()
    encoder.encode(TEXTS)
    assert not failures


def test_unrecoverable_out_of_memory_raises_fiadd_error(monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    with pytest.raises(FiaddError, match="Out of GPU memory on a single text"):
        list(WorkerPool(select_device()).map(raise_out_of_memory, [[[1], [2]], [[3]]]))
    monkeypatch.setattr(Trainer, "train_epoch", raise_out_of_memory)
    with pytest.raises(FiaddError, match="Lower batch_size"):
        FiADDClassifier().fit(np.eye(4), [0, 1, 0, 1])


def test_worker_pool_preserves_order_and_restores_thread_count(tiny_encoder):
    original_thread_count, observed, embeddings = torch.get_num_threads(), set(), []

    def forward(texts):
        observed.add(
            (threading.current_thread() is threading.main_thread(), torch.get_num_threads())
        )
        return torch.tensor(texts)

    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            embeddings.append(Encoder(tiny_encoder).encode(TEXTS))
        results = WorkerPool(select_device()).map(forward, [[[n]] for n in range(20)])
        assert [result.item() for result in results] == list(range(20))
        assert (observed, torch.get_num_threads()) == ({(False, 1)}, 2)
    finally:
        torch.set_num_threads(original_thread_count)
    np.testing.assert_array_equal(*embeddings)


def test_kmeans_outputs_stay_on_input_device():
    rng, y_true = np.random.default_rng(0), np.arange(90) % 3
    points = torch.tensor(rng.normal(20 * np.eye(3)[y_true]))[None].float().to(select_device())
    mask, uniforms = points[..., 0].isfinite(), points.new_tensor(rng.random((1, 3)))
    centers, assignments = run_kmeans(points, mask, initialize_centers(points, mask, uniforms))
    assert centers.device == assignments.device == points.device
    assert len(set(zip(y_true.tolist(), assignments[0].tolist(), strict=True))) == 3


@pytest.mark.parametrize("recipe", ["frozen", "tuned"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_saved_model_predicts_same_probabilities_on_cpu(
    tiny_encoder, tmp_path, monkeypatch, recipe, objective
):
    rng, labels = np.random.default_rng(0), ["abcd", "klmn", "wxyz"] * 20
    texts = [" ".join(rng.choice(list(label), 6)) for label in labels]
    model = FiADDClassifier(str(tiny_encoder), objective=objective, recipe=recipe, epochs=12)
    model.fit(texts, labels, ["q r" if label == "wxyz" else None for label in labels])
    assert model.score(texts, labels) > 0.9
    model.save(tmp_path)
    expected = model.predict_proba(texts)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loaded = FiADDClassifier.load(tmp_path)
    assert {tensor.device.type for tensor in loaded.model_.head.state_dict().values()} == {"cpu"}
    np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=0.03)


@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("precision", "expected"), [("float32", torch.float32), ("auto", torch.bfloat16)]
)
def test_fiadd_precision_overrides_hardware_support(monkeypatch, device_type, precision, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    monkeypatch.setenv("FIADD_PRECISION", precision)
    device = torch.device(device_type)
    assert select_inference_dtype(device) == select_training_dtype(device) == expected


def test_unknown_fiadd_precision_is_rejected(tiny_encoder, monkeypatch):
    monkeypatch.setenv("FIADD_PRECISION", "float16")
    with pytest.raises(FiaddError, match=r"FIADD_PRECISION must be.*got 'float16'"):
        Encoder(tiny_encoder)


@pytest.mark.parametrize(
    ("cuda_version", "capability", "architectures", "reason"),
    [
        (None, None, [], "CPU build"),
        ("13.0", None, [], "Update the NVIDIA driver"),
        ("13.0", (7, 0), ["sm_75", "sm_80", "compute_120"], "compute capability 7.0"),
        ("12.6", (12, 0), ["sm_80", "sm_90"], "compute capability 12.0"),
        ("12.6", (8, 9), ["sm_80", "sm_90a"], None),
        ("12.6", (12, 0), ["sm_90", "compute_90"], None),
    ],
)
def test_unusable_gpu_falls_back_to_cpu_with_one_line(
    monkeypatch, tmp_path, caplog, cuda_version, capability, architectures, reason
):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(devices, "_DEVICE_DIRECTORY", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)
    assert select_device().type == select_device().type == ("cpu" if reason else "cuda")
    assert [reason in line for line in caplog.text.splitlines()] == ([True] if reason else [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.find_gpu_problem() is None


@pytest.mark.parametrize("split_long_texts", [False, True])
def test_threads_sharing_an_encoder_get_the_serial_results(tiny_encoder, split_long_texts):
    chunks = [[f"post {index} {'word ' * n}" for n in range(6)] for index in range(100)]
    serial, shared = (
        Encoder(tiny_encoder, max_length=12, split_long_texts=split_long_texts) for _ in range(2)
    )
    with ThreadPoolExecutor(8) as executor:
        embeddings = list(executor.map(shared.encode, chunks))
    np.testing.assert_array_equal(embeddings, list(map(serial.encode, chunks)))
    assert shared.truncated == serial.truncated


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("has_encoder", [True, False])
def test_forked_child_predicts_after_parent(tiny_encoder, has_encoder):
    inputs = TEXTS[:40] if has_encoder else np.random.default_rng(0).normal(size=(400, 256))
    context, thread_count = multiprocessing.get_context("fork"), torch.get_num_threads()
    encoder = str(tiny_encoder) if has_encoder else None
    model = FiADDClassifier(encoder, recipe="frozen", objective="ace", epochs=1)
    model.fit(inputs, np.arange(len(inputs)) % 2)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(model.predict_proba(inputs[::-1])))
    torch.set_num_threads(2)
    try:
        torch.ones(1_000_000).exp()  # Starts OpenMP's thread pool.
        expected = model.predict_proba(inputs)
        child.start()
        has_result = receiver.poll(timeout=30)
        actual = receiver.recv() if has_result else None
        child.kill()
        child.join()
    finally:
        torch.set_num_threads(thread_count)
    assert has_result
    np.testing.assert_allclose(actual[::-1], expected, atol=0.02)
