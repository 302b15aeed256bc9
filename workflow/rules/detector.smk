"""The ready detector: selection, training, out-of-domain tests and the packaged model."""

from fiadd.experiments.specs.ready_detector import list_selection_jobs

POOL_POSTS = keyed(
    "merge_implied.output", datasets=lambda study, _: study.settings.detector.datasets
)
TEST_POSTS = keyed(
    "merge_implied.output", datasets=lambda study, _: study.settings.detector.list_test_datasets()
)


def get_hatecheck_test(study, values):
    is_used = "hatecheck" in study.settings.detector.tests
    return study.list_data_files("hatecheck")[0] if is_used else []


def list_selection_records(study, values):
    jobs = list_selection_jobs(study)
    return [get_keyed_path(study, "score_candidate.record", wildcards) for wildcards in jobs]


rule score_candidate:
    """Train one candidate without one dataset, and score it on that dataset."""
    input:
        posts=POOL_POSTS,
    output:
        record=update(RECORDS + "/selection/{candidate}/without_{dataset}-{key}.json"),
    log:
        "logs/score_candidate/{study}/{candidate}/{dataset}-{key}.log",
    resources:
        gpu=count_gpus,
    params:
        key="{key}",
        settings=settings_of("score_candidate"),
        record_header=record_header_of("score_candidate"),
    script:
        "../../scripts/score_candidate.py"


rule train_ready_detector:
    """Train the best candidate on all datasets, and compress it. It reads no test post."""
    input:
        posts=POOL_POSTS,
        selection_records=from_study(list_selection_records),
    output:
        record=update(RECORDS + "/ready/training-{key}.json"),
        output_directory=directory(RUNS + "/ready/training-{key}"),
    log:
        "logs/train_ready_detector/{study}-{key}.log",
    resources:
        gpu=count_gpus,
    params:
        key="{key}",
        settings=settings_of("train_ready_detector"),
        record_header=record_header_of("train_ready_detector"),
    script:
        "../../scripts/train_ready_detector.py"


rule score_ready_detector:
    """Score the ready detector on the out-of-domain tests."""
    input:
        posts=TEST_POSTS,
        hatecheck=ancient(from_study(get_hatecheck_test)),
        detector=keyed("train_ready_detector.output_directory"),
    output:
        record=update(RECORDS + "/ready/scores-{key}.json"),
    log:
        "logs/score_ready_detector/{study}-{key}.log",
    resources:
        gpu=count_gpus,
    params:
        settings=settings_of("score_ready_detector"),
        record_header=record_header_of("score_ready_detector"),
    script:
        "../../scripts/score_ready_detector.py"


rule score_peer:
    """Score each output of the peer on the same tests."""
    input:
        posts=TEST_POSTS,
        hatecheck=ancient(from_study(get_hatecheck_test)),
    output:
        record=update(RECORDS + "/ready/peer-{key}.json"),
    log:
        "logs/score_peer/{study}-{key}.log",
    resources:
        gpu=count_gpus,
    params:
        settings=settings_of("score_peer"),
        record_header=record_header_of("score_peer"),
    script:
        "../../scripts/score_peer.py"


rule package_detector:
    """Write the model directory whose card has the test scores beside the peer's."""
    input:
        detector=keyed("train_ready_detector.output_directory"),
        detector_record=keyed("score_ready_detector.record"),
        peer_record=keyed("score_peer.record"),
    output:
        record=update(RECORDS + "/ready/package-{key}.json"),
        output_directory=directory(RUNS + "/ready/package-{key}"),
    log:
        "logs/package_detector/{study}-{key}.log",
    params:
        settings=settings_of("package_detector"),
        record_header=record_header_of("package_detector"),
    script:
        "../../scripts/package_detector.py"
