from itertools import product

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans

from fiadd.encoding.devices import select_device
from fiadd.errors import FiaddError
from fiadd.training.clustering import Subclusters
from fiadd.training.config import TrainingConfig
from fiadd.training.data import Run, TrainingData
from fiadd.training.dropout import PooledDropout
from fiadd.training.heads import Head
from fiadd.training.kmeans import initialize_centers, run_kmeans
from fiadd.training.loop import train_runs
from fiadd.training.losses import compute_magnet_loss
from fiadd.training.lstm import LstmHead, encode_word_ids
from fiadd.training.objectives import OBJECTIVES
from fiadd.training.optimizer import AdamW, compute_schedule
from fiadd.training.sampling import RANDOM_BITS, RandomStreams, Stream
from fiadd.training.trainer import Trainer

PAPER_OBJECTIVES = ["ace", "add", "add_foc", "fiadd"]
CPU = torch.device("cpu")
DETERMINISTIC_OVERRIDES = {"input_dropout": 0, "hidden_dropout": 0, "batch_size": None}


def make_blobs(sizes=(60, 25, 35), separation=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(range(len(sizes)), sizes))
    inputs = rng.normal(size=(len(labels), 12)) + separation * np.eye(12)[labels]
    has_implied = labels == len(sizes) - 1
    implied = 1.5 * rng.normal(size=(has_implied.sum(), 12)) + 1
    return TrainingData(inputs.astype("f4"), labels, implied.astype("f4"), has_implied)


def train_head(
    train, validation, class_count, config, seed, *arguments, checkpoint=None, **options
):
    data = train
    if validation:
        inputs = np.concatenate([train.inputs, validation.inputs])
        labels = np.concatenate([train.labels, validation.labels])
        has_implied = np.pad(train.implied_mask, (0, len(validation.labels)))
        data = TrainingData(inputs, labels, train.implied, has_implied)
    train_mask = np.arange(len(data.labels)) < len(train.labels)
    run = Run(seed, train_mask, ~train_mask, checkpoint=checkpoint)
    return train_runs(data, [run], class_count, config, *arguments, **options)[0]


def make_trainer(data, config, seed=1, control="own"):
    mask = np.ones(len(data.labels), bool)
    return Trainer(data, [Run(seed, mask, ~mask, control)], 3, config, CPU)


def get_head(trainer):
    return trainer.model.extract_head(0, trainer.model.get_state())


def have_equal_weights(first, second):
    first, second = first.head.get_tensors(), second.head.get_tensors()
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("objective", "overrides"),
    [
        *product(OBJECTIVES, [{}, DETERMINISTIC_OVERRIDES, {"majority": 0.5}]),
        *product(PAPER_OBJECTIVES, [{"beta": 0}]),
    ],
)
def test_every_objective_learns_and_reloads(objective, overrides):
    config = TrainingConfig(
        **{"batch_size": 16, **overrides}, objective=objective, epochs=12, learning_rate=0.01
    )
    test = make_blobs(separation=6, seed=2)
    head = train_head(make_blobs(separation=6), make_blobs(separation=6, seed=1), 3, config, 1).head
    probabilities = head.predict_proba(test.inputs)
    assert (probabilities.argmax(1) == test.labels).mean() > 0.9
    assert np.array_equal(
        Head.from_tensors(head.get_tensors()).predict_proba(test.inputs), probabilities
    )


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("objective", PAPER_OBJECTIVES)
def test_total_loss_is_beta_weighted_sum_of_ace_and_add(objective):
    data = make_blobs()
    config = TrainingConfig(
        objective=objective, beta=0.3, class_weighted=objective == "add", **DETERMINISTIC_OVERRIDES
    )
    trainer, reference = (make_trainer(data, config) for _ in range(2))
    step = next(trainer.sample_steps(0))
    loss = trainer.compute_losses(step)[0]

    order = data.labels.argsort(kind="stable")
    head, labels = get_head(reference), data.labels[order]
    latents = head.embed(head.preprocess_inputs(torch.tensor(data.inputs[order])))
    weights = [1 - (labels == label).mean() for label in labels]
    terms = [
        -row.log_softmax(0)[label]
        for row, label in zip(head.compute_logits(latents), labels, strict=True)
    ]
    expected = sum(w * term for w, term in zip(weights, terms, strict=True)) / sum(weights)
    if objective != "ace":
        reference.subclusters.update_clusters(latents.detach()[None], is_warm=False)
        reference.subclusters.prepare_sampling(0)
        rows, batch = reference.subclusters.sample_batch(step.cluster_draws)
        implied = None
        if objective == "fiadd":
            texts = np.zeros_like(data.inputs)
            texts[data.has_implied] = data.implied
            implied = head.embed(head.preprocess_inputs(torch.tensor(texts[order][rows.numpy()])))
            assert batch.implied_mask.any()
        losses = compute_magnet_loss(
            latents[rows], implied, batch, 1, 0 if objective == "add" else 2, "implied"
        )
        losses = losses * torch.tensor(weights)[rows].float() if objective == "add" else losses
        expected = 0.3 * expected + 0.7 * losses[batch.mask].mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        [gradient[0] for gradient in torch.autograd.grad(loss, trainer.optimizer.parameters)],
        torch.autograd.grad(expected, list(head.parameters())),
    )


@pytest.mark.parametrize("seed", range(4))
def test_fiadd_step_moves_implicit_posts_toward_implied_texts(seed):
    data = make_blobs(separation=0.3, seed=seed)

    def compute_distance(head):
        posts, implied = (
            head.compute_latents(data.inputs[data.has_implied]),
            head.compute_latents(data.implied),
        )
        return np.square(posts - implied.mean(0)).sum(1).mean() / implied.var(0).sum()

    distances = {}
    for objective in ["add_foc", "fiadd"]:
        config = TrainingConfig(
            objective=objective, beta=0, subclusters=1, weight_decay=0, **DETERMINISTIC_OVERRIDES
        )
        trainer = make_trainer(data, config, seed)
        before = compute_distance(get_head(trainer))
        trainer.train_epoch(0)
        distances[objective] = compute_distance(get_head(trainer))
    assert distances["fiadd"] < min(before, distances["add_foc"])


def test_seed_determines_model_and_global_rng_state_is_unchanged():
    state = torch.get_rng_state()
    first, repeated, other = (
        train_head(make_blobs(), None, 3, TrainingConfig(epochs=2), seed) for seed in (1, 1, 2)
    )
    assert have_equal_weights(first, repeated)
    assert not have_equal_weights(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_unused_settings_do_not_affect_weights(objective):
    data = TrainingData(make_blobs().inputs, make_blobs().labels)
    config = TrainingConfig(
        objective=objective, epochs=3, gamma=4, spread="posts", alpha=2, beta=0.2
    )
    config = config.model_copy(update={"temperature": 0.1, "subclusters": 2})
    effective = config.get_effective_config(has_implied=False)
    assert effective != config
    assert have_equal_weights(
        train_head(data, None, 3, config, 1), train_head(data, None, 3, effective, 1)
    )


def make_resumable_arguments(**overrides):
    config = TrainingConfig(epochs=5, batch_size=16, one_cycle=True, majority=0.5, **overrides)
    return make_blobs(), make_blobs(seed=1), 3, config, 1


def interrupt_in_fourth_epoch(arguments, checkpoint):
    fractions = []

    def report_progress(fraction):
        fractions.append(fraction)
        if sum(fractions) > 3.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_head(*arguments, progress=report_progress, checkpoint=checkpoint)


@pytest.mark.parametrize(
    "overrides",
    [{"objective": "ace"}, {}, {"objective": "sharedcon"}, {"beta": 0}, {"averaged_epochs": 3}],
    ids=str,
)
def test_resumed_run_matches_uninterrupted_run(overrides, tmp_path):
    arguments, fractions = make_resumable_arguments(**overrides), []
    interrupt_in_fourth_epoch(arguments, tmp_path / "state")
    resumed = train_head(*arguments, progress=fractions.append, checkpoint=tmp_path / "state")
    uninterrupted = train_head(*arguments)
    assert (fractions[0], resumed.curve) == (3, uninterrupted.curve)
    assert have_equal_weights(resumed, uninterrupted)
    assert not list(tmp_path.iterdir())


def assert_restarts_after(modify_content, checkpoint):
    arguments, fractions = make_resumable_arguments(), []
    interrupt_in_fourth_epoch(arguments, checkpoint)
    checkpoint.write_bytes(modify_content(checkpoint.read_bytes()))
    restarted = train_head(*arguments, progress=fractions.append, checkpoint=checkpoint)
    uninterrupted = train_head(*arguments)
    assert fractions[0] < 1
    assert restarted.curve == uninterrupted.curve
    assert have_equal_weights(restarted, uninterrupted)
    assert not checkpoint.exists()


@pytest.mark.parametrize("length", [0, 100, -1])
def test_truncated_checkpoint_restarts_training(tmp_path, length):
    assert_restarts_after(lambda content: content[:length], tmp_path / "state")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[:20] + b"\xff" * 8 + content[28:],
        lambda content: content[:-5000] + bytes([content[-5000] ^ 1]) + content[-4999:],
        lambda content: content.replace(b"hidden.bias", b"hidden.bIas"),
    ],
    ids=["header", "one bit of a tensor", "tensor name"],
)
def test_corrupt_checkpoint_restarts_training(tmp_path, corrupt):
    assert_restarts_after(corrupt, tmp_path / "state")


def test_sampler_cycles_through_majority_class():
    trainer = make_trainer(make_blobs((90, 10)), TrainingConfig(majority=3, batch_size=16))
    epochs = [[step.rows[step.mask] for step in trainer.sample_steps(n)] for n in range(3)]
    assert [list(map(len, batches)) for batches in epochs] == [[14, 13, 13]] * 3
    rows = torch.stack([torch.cat(batches) for batches in epochs])
    labels = trainer.data.labels[0, rows]
    assert [epoch_labels.bincount().tolist() for epoch_labels in labels] == [[30, 10]] * 3
    assert rows.unique().tolist() == list(range(100))


def test_random_streams_are_uniform_and_uncorrelated():
    streams = RandomStreams([1, 2], CPU)
    draws = [streams.draw(stream, epoch, 20_001) for stream in Stream for epoch in (0, 1)]
    uniforms = torch.cat(draws).double() / 2**RANDOM_BITS
    assert (uniforms.sort().values - torch.linspace(0, 1, 20_001)).abs().max() < 0.02
    series = torch.cat([uniforms[:, 1:], uniforms[:, :-1]])
    assert (series.corrcoef() - torch.eye(len(series))).abs().max() < 0.035


def test_master_weights_accumulate_updates_below_bfloat16_resolution():
    weight = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    optimizer = AdamW([(0.1, [weight])], 0)
    for _ in range(100):
        optimizer.step(weight.sum(), torch.tensor(0.005))
    assert weight.tolist() == pytest.approx([0.95, 0.95], abs=0.003)


def test_best_validation_epoch_is_kept():
    train, validation = make_blobs(), make_blobs(seed=1)
    result = train_head(
        train, validation, 3, TrainingConfig(batch_size=4, learning_rate=0.01, patience=2), 1
    )
    scores = [epoch.macro_f1 for epoch in result.curve]
    assert result.best_epoch == np.argmax(scores) == len(scores) - 3
    shorter = TrainingConfig(batch_size=4, learning_rate=0.01, epochs=result.best_epoch + 1)
    assert have_equal_weights(result, train_head(train, None, 3, shorter, 1))


@pytest.mark.parametrize("sizes", [(30, 1, 2), (30, 0, 5), (0, 0, 9)])
def test_loss_is_finite_for_small_missing_and_single_classes(sizes):
    result = train_head(make_blobs(sizes), None, 3, TrainingConfig(epochs=3, batch_size=2), 1)
    assert all(np.isfinite(epoch.loss) for epoch in result.curve)


def test_divergence_raises_fiadd_error():
    with pytest.raises(FiaddError, match="learning rate"):
        train_head(make_blobs(), None, 3, TrainingConfig(learning_rate=1e30), 1)


def test_kmeans_matches_scikit_learn():
    blobs = [
        make_blobs((200, 100, 150), separation, seed) for seed, separation in enumerate([4, 1])
    ]
    points = torch.tensor(np.stack([data.inputs for data in blobs]))
    mask = torch.arange(450) < torch.tensor([[450], [400]])
    uniforms = torch.tensor(np.random.default_rng(0).random((2, 3)))
    initial_centers = initialize_centers(points, mask, uniforms)
    centers, assignments = run_kmeans(points, mask, initial_centers)
    for run, rows in enumerate(mask):
        expected = KMeans(3, init=initial_centers[run].numpy(), max_iter=100)
        expected.fit(points[run, rows].numpy())
        assert np.array_equal(assignments[run, rows], expected.labels_)
        np.testing.assert_allclose(centers[run], expected.cluster_centers_, atol=1e-4)


def test_kmeans_moves_center_of_empty_cluster_to_farthest_point():
    points, mask = torch.tensor([[[0.0], [1], [9], [99]]]), torch.tensor([[True] * 3 + [False]])
    centers, _ = run_kmeans(points, mask, torch.tensor([[[0.0], [-50]]]))
    assert centers.flatten().tolist() == [0.5, 9]


def test_sampling_uses_highest_loss_subcluster_and_nearest_impostors():
    labels = np.repeat([0, 1, 2], 8)
    latents = torch.tensor(np.repeat([0, 10, 1, 30, 3, 50], 4)).float()
    data = TrainingData(np.zeros((24, 1)), labels, np.zeros((8, 1)), labels == 2)
    trainer = make_trainer(data, TrainingConfig())

    def create_subclusters(**overrides):
        config = TrainingConfig(subclusters=2, random_epochs=1, hidden=1, **overrides)
        subclusters = Subclusters(trainer.data, config, trainer.streams)
        subclusters.update_clusters(latents.view(1, -1, 1), is_warm=False)
        subclusters.prepare_sampling(0)
        return subclusters

    def sample_rows(subclusters, step_count):
        draws = trainer.streams.draw(Stream.SUBCLUSTERS, 0, step_count, 9).unbind(1)
        batches = map(subclusters.sample_batch, draws)
        return torch.stack([rows[batch.mask].view(3, -1) for rows, batch in batches])

    subclusters = create_subclusters()
    assert len(latents[sample_rows(subclusters, 60)[:, 0]].unique()) == 6
    rows, mask = torch.arange(24).view(1, 6, 4), torch.ones(1, 6, 4, dtype=bool)
    subclusters.record_losses(rows, mask, (latents[rows] == 30).float())
    subclusters.prepare_sampling(1)
    assert latents[sample_rows(subclusters, 1)[0]].tolist() == [[30] * 4, [10] * 4, [50] * 4]
    subclusters.record_losses(rows, mask, (latents[rows] == 0) / 2)  # These replace the others.
    assert latents[sample_rows(subclusters, 1)[0, :, 0]].tolist() == [0, 1, 3]

    rows = sample_rows(create_subclusters(seed_on_implied=True, draws=3), 30)
    assert rows[:, 0].unique().tolist() == list(range(16, 24))
    assert all(len(batch.unique()) == 9 for batch in rows)


@pytest.mark.parametrize(("cycle_momentum", "final_div_factor"), [(False, 1e4), (True, 1e5)])
def test_optimizer_and_schedule_match_torch(cycle_momentum, final_div_factor):
    options = {"cycle_momentum": cycle_momentum, "final_div_factor": final_div_factor}
    config = TrainingConfig(one_cycle=True, learning_rate=0.1, epochs=1, **options)
    actual, expected = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(2))
    optimizer, reference = (
        AdamW([(1, [actual])], 0.1),
        torch.optim.AdamW([expected], weight_decay=0.1),
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        reference, 0.1, 20, anneal_strategy="linear", **options
    )
    for learning_rate, beta1 in torch.tensor(compute_schedule(config, 0, 20)):
        assert learning_rate.item() == pytest.approx(schedule.get_last_lr()[0], rel=1e-6, abs=0)
        optimizer.step(actual.sin().sum(), learning_rate, beta1 if cycle_momentum else None)
        reference.zero_grad()
        expected.sin().sum().backward()
        reference.step()
        schedule.step()
    torch.testing.assert_close(actual, expected)


def test_dropout_preserves_mean_and_draws_independent_masks():
    dropout = PooledDropout(0.2, 0)
    draws = RandomStreams([1, 2], CPU).draw(Stream.DROPOUT, 0, 1)[:, 0]
    first, second = dropout(torch.ones(2, 300, 300), torch.ones(2, 300, dtype=bool), draws)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.005)


@pytest.mark.usefixtures("float32")
def test_controls_replace_only_implied_texts():
    data, config = make_blobs(), TrainingConfig(standardise=False)
    own, shuffled, random = (
        make_trainer(data, config, control=name).data.features[0].numpy()
        for name in ["own", "shuffled", "random"]
    )
    assert own.shape == shuffled.shape == random.shape
    assert own[:120].tolist() == shuffled[:120].tolist() == random[:120].tolist()
    assert np.array_equal(own[120:], data.implied)
    assert sorted(map(bytes, shuffled[120:])) == sorted(map(bytes, data.implied))
    assert not np.array_equal(shuffled[120:], data.implied)
    assert set(map(bytes, random[120:])) <= set(map(bytes, data.inputs[data.labels == 0]))


def test_lstm_learns_and_is_independent_of_padding():
    texts = [f"{'so ' * (n % 7)}{'good' if n % 2 else 'bad'} day" for n in range(60)]
    data = TrainingData(encode_word_ids(texts, texts), np.arange(60) % 2)
    config = TrainingConfig(objective="add", beta=0, learning_rate=0.01, batch_size=8, epochs=4)
    head = train_head(data, None, 2, config, 1, LstmHead, device=select_device()).head
    assert np.array_equal(head.predict_proba(data.inputs).argmax(1), data.labels)
    np.testing.assert_allclose(
        head.compute_latents(data.inputs[:1]), head.compute_latents(data.inputs)[:1], atol=1e-5
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_optimizer_fallback_matches_fused_kernel(monkeypatch, dtype):
    def optimize_parameters():
        first, second = (torch.nn.Parameter(torch.arange(4.0).to(dtype)) for _ in range(2))
        optimizer = AdamW([(1, [first]), (0.1, [second])], 0.1)
        for step in range(30):
            optimizer.step(
                ((first + second) * (torch.arange(4.0) + step).sin()).sum(), torch.tensor(0.05)
            )
        return first, second, optimizer.get_state()

    expected = optimize_parameters()
    monkeypatch.delattr(torch, "_fused_adamw_", raising=False)
    torch.testing.assert_close(optimize_parameters(), expected)
