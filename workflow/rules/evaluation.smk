"""Analyses of datasets, embeddings and trained models."""

DETECTOR_TEST = "/{dataset}/{encoder}/test/{objective}/{variant}-seed{seed}-{key}"
TYPOGRAPHY = "/{dataset}/{encoder}/typography/{objective}/{variant}-seed{seed}-{key}"
MAIN_RUNS = {"task": "three_way", "variant": "main"}


def list_transfer_datasets(study, values):
    return study.list_transfer_datasets(values["dataset"], values["variant"], values["seed"])


def get_hatecheck(study, values):
    is_used = study.is_tested_out_of_domain(values["variant"], values["seed"])
    return study.list_data_files("hatecheck")[0] if is_used else []


rule measure_annotator_agreement:
    """Measure the agreement of a dataset's annotators, and compare their groups."""
    input:
        files=DATA_FILES,
    output:
        record=update(RECORDS + "/{dataset}/agreement-{key}.json"),
    log:
        "logs/measure_annotator_agreement/{study}/{dataset}-{key}.log",
    params:
        settings=settings_of("measure_annotator_agreement"),
        record_header=record_header_of("measure_annotator_agreement"),
    script:
        "../../scripts/measure_annotator_agreement.py"


rule probe_typography:
    """Measure how well case and punctuation alone predict a dataset's label."""
    input:
        posts=keyed("merge_implied.output"),
    output:
        record=update(RECORDS + "/{dataset}/typography_probe-{key}.json"),
    log:
        "logs/probe_typography/{study}/{dataset}-{key}.log",
    params:
        settings=settings_of("probe_typography"),
        record_header=record_header_of("probe_typography"),
    script:
        "../../scripts/probe_typography.py"


rule measure_distances:
    """Measure the distances between the classes in the encoder's own space."""
    input:
        posts=keyed("merge_implied.output"),
        embeddings=keyed("encode_texts.output"),
    output:
        record=update(RECORDS + "/{dataset}/{encoder}/distances-{key}.json"),
    log:
        "logs/measure_distances/{study}/{dataset}/{encoder}-{key}.log",
    params:
        record_header=record_header_of("measure_distances"),
    script:
        "../../scripts/measure_distances.py"


rule analyze_latent_space:
    """Compare the spaces that ACE and FiADD learn with one seed."""
    input:
        posts=keyed("merge_implied.output"),
        embeddings=keyed("encode_texts.output"),
        ace_runs=keyed("train_heads.output_directory", objective="ace", **MAIN_RUNS),
        fiadd_runs=keyed("train_heads.output_directory", objective="fiadd", **MAIN_RUNS),
    output:
        record=update(RECORDS + "/{dataset}/{encoder}/latent-seed{seed}-{key}.json"),
    log:
        "logs/analyze_latent_space/{study}/{dataset}/{encoder}-seed{seed}-{key}.log",
    params:
        settings=settings_of("analyze_latent_space"),
        record_header=record_header_of("analyze_latent_space"),
    script:
        "../../scripts/analyze_latent_space.py"


rule evaluate_detector:
    """Score a detector on the test split, and for `transfer_seeds` on other data."""
    input:
        posts=keyed("merge_implied.output"),
        detector=keyed("train_detector.output_directory"),
        training_record=keyed("train_detector.record"),
        transfer_posts=keyed("merge_implied.output", datasets=list_transfer_datasets),
        hatecheck=ancient(from_study(get_hatecheck)),
    output:
        record=update(RECORDS + DETECTOR_TEST + ".json"),
        output_directory=directory(RUNS + DETECTOR_TEST),
    log:
        "logs/evaluate_detector/{study}" + DETECTOR_TEST + ".log",
    resources:
        gpu=count_gpus,
    params:
        settings=settings_of("evaluate_detector"),
        record_header=record_header_of("evaluate_detector"),
    script:
        "../../scripts/evaluate_detector.py"


rule evaluate_typography:
    """Score a detector on test posts whose case and punctuation are normalized."""
    input:
        posts=keyed("merge_implied.output"),
        detector=keyed("train_detector.output_directory"),
        hatecheck=ancient(from_study(get_hatecheck)),
    output:
        record=update(RECORDS + TYPOGRAPHY + ".json"),
    log:
        "logs/evaluate_typography/{study}" + TYPOGRAPHY + ".log",
    resources:
        gpu=count_gpus,
    params:
        settings=settings_of("evaluate_typography"),
        record_header=record_header_of("evaluate_typography"),
    script:
        "../../scripts/evaluate_typography.py"


rule compare_baselines:
    """Compare the defaults of `fiadd train` with two logistic regressions."""
    input:
        posts=keyed("merge_implied.output"),
    output:
        record=update(RECORDS + "/{dataset}/trial-{rows}-seed{seed}-{key}.json"),
    log:
        "logs/compare_baselines/{study}/{dataset}/{rows}-seed{seed}-{key}.log",
    wildcard_constraints:
        rows=r"all|\d+",
    resources:
        gpu=count_gpus,
    params:
        key="{key}",
        settings=settings_of("compare_baselines"),
        record_header=record_header_of("compare_baselines"),
    script:
        "../../scripts/compare_baselines.py"
