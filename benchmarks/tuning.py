"""Compare fine-tuning with `transformers.Trainer`, at equal layers, batch size and precision."""

__lazy_modules__ = ["benchmarks.datasets", "transformers"]

import argparse
import tempfile
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.baselines import is_installed, silence_transformers
from benchmarks.datasets import load_dataset
from benchmarks.harness import Workload, run_benchmark, run_in_subprocess
from benchmarks.synthetic import generate_posts, save_random_encoder
from fiadd import Encoder
from fiadd.encoding.devices import select_training_dtype
from fiadd.models.config import ModelConfig
from fiadd.models.preparation import create_feature_extractor
from fiadd.models.presets import get_preset_config
from fiadd.training.data import Run, TrainingData
from fiadd.training.heads import TunedHead
from fiadd.training.loop import train_runs


def load_fiadd(config: ModelConfig, texts: list[str], labels: np.ndarray) -> Workload:
    def train_model() -> float:
        backbone = create_feature_extractor(config)
        head_factory = partial(TunedHead, backbone, config.encoder_rate, config.rank)
        data, device = TrainingData(backbone.encode(texts), labels), backbone.encoder.device
        run = Run(1, np.ones(len(labels), bool), np.zeros(len(labels), bool))
        [result] = train_runs(data, [run], 3, config.training, head_factory, device=device)
        return result.curve[-1].loss

    return train_model


def load_trainer(
    config: ModelConfig, texts: list[str], labels: np.ndarray, sampling_strategy: str
) -> Workload:
    encoder, training_config = Encoder(config.encoder), config.training
    silence_transformers()

    def train_model() -> float:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.directory)
        no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            encoder.directory, num_labels=3, **no_dropout
        )
        model.base_model.embeddings.requires_grad_(False)
        model.base_model.encoder.layer[: -config.tuned].requires_grad_(False)
        token_ids = tokenizer(texts, truncation=True, max_length=config.max_length)["input_ids"]
        dataset = [
            {"input_ids": ids, "label": int(label)}
            for ids, label in zip(token_ids, labels, strict=True)
        ]
        with tempfile.TemporaryDirectory() as output_directory:
            arguments = transformers.TrainingArguments(
                output_directory,
                per_device_train_batch_size=training_config.batch_size,
                num_train_epochs=training_config.epochs,
                learning_rate=training_config.learning_rate * config.encoder_rate,
                warmup_steps=0.3,
                max_grad_norm=0,
                bf16=select_training_dtype(encoder.device) == torch.bfloat16,
                use_cpu=encoder.device.type == "cpu",
                train_sampling_strategy=sampling_strategy,
                logging_strategy="epoch",
                save_strategy="no",
                disable_tqdm=True,
            )
            trainer = transformers.Trainer(
                model, arguments, train_dataset=dataset, processing_class=tokenizer
            )
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
        return trainer.state.log_history[-2]["loss"]

    return train_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=320)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--random", action="store_true", help="use synthetic posts and weights")
    options = parser.parse_args()
    # No undersampling and no low-rank updates, as in Trainer.
    overrides: dict[str, Any] = {"encoder": "roberta", "majority": None, "rank": None}
    with tempfile.TemporaryDirectory() as directory:
        if options.random:
            run_in_subprocess(save_random_encoder, directory, "base")
            overrides["encoder"] = directory
            posts = list(generate_posts(options.posts, 35))
        else:
            table = load_dataset("abuseval").sample(options.posts, random_state=0)
            posts = table.to_dict("records")
        config, texts = get_preset_config("tuned", overrides), [post["text"] for post in posts]
        labels = np.unique([post["label"] for post in posts], return_inverse=True)[1]
        strategies = {"Trainer": "random", "Trainer, grouped by length": "group_by_length"}
        setups = {"fiadd": partial(load_fiadd, config, texts, labels)} | {
            name: partial(load_trainer, config, texts, labels, strategy)
            if is_installed("accelerate")
            else None
            for name, strategy in strategies.items()
        }
        run_benchmark(
            f"Fine-tuning the top {config.tuned} layers, including loading",
            setups,
            round_count=options.rounds,
            unit="posts",
            items_per_round=len(texts) * config.training.epochs,
            metric_name="final loss (fiadd's is class-weighted)",
        )


if __name__ == "__main__":
    main()
