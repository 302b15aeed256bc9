"""The tables of a detector study."""

from statistics import fmean

from fiadd.reporting.detector_study.results import DetectorResults
from fiadd.reporting.tables import Table


def build_test_table(results: DetectorResults) -> Table:
    rows = []
    for test in results.config.tests:
        row = [results.get_title(test), f"{results.records['detector'][test]['rows']:,}"]
        for metric in ("macro_f1", "auroc"):
            detector, output, peer = results.get_test_scores(test, metric)
            row += [f"{detector[metric]:.3f}", f"{peer[metric]:.3f} ({output})"]
        row += [f"{detector[name]:.1%}" for name in ("recall", "false_positive_rate")]
        rows.append([*row, f"{detector['rows_trained_on']:,}"])
    header = ["Test", "Posts", "Macro-F1", "Peer's macro-F1", "AUROC", "Peer's AUROC", "Recall"]
    note = (
        f"Two-way scores on a dataset's test split for seed {results.config.seed}, or on all of "
        f"HateCheck. The peer is {results.config.peer}, at a threshold of 0.5. Its output is "
        "selected by the test score, which favors it. The last column counts the near-duplicates "
        "of a training or validation post."
    )
    return Table([*header, "False positives", "Seen in training"], rows, note)


def _build_hatecheck_rows(
    results: DetectorResults, section: str, count_errors: bool = False
) -> dict[str, list[str]]:
    """Return the case count, the detector's rate and the peer's, by the section's key."""
    detector, _, peer = results.get_test_scores("hatecheck", "macro_f1")
    rows = {}
    for name, (_, total) in detector["cases"][section].items():
        rates = (scores["cases"][section][name][0] / total for scores in (detector, peer))
        rows[name] = [f"{total:,}", *(f"{1 - x if count_errors else x:.1%}" for x in rates)]
    return rows


def _describe_peer_output(results: DetectorResults) -> str:
    output = results.get_test_scores("hatecheck", "macro_f1")[1]
    return f"The peer is the output {output} of {results.config.peer}."


def build_functionality_table(results: DetectorResults) -> Table:
    rows = _build_hatecheck_rows(results, "by_label")
    rows |= _build_hatecheck_rows(results, "by_functionality")
    note = "Accuracy. A name that ends in _h is hateful, and one that ends in _nh is not."
    return Table(
        ["Cases", "Count", "Detector", "Peer"],
        [[name, *cells] for name, cells in rows.items()],
        f"{note} {_describe_peer_output(results)}",
    )


def build_group_table(results: DetectorResults) -> Table:
    harmless = _build_hatecheck_rows(results, "harmless_mentions_by_group", count_errors=True)
    hateful = _build_hatecheck_rows(results, "hate_by_group")
    header = ["Group", "Harmless statements", "Flagged", "Flagged by the peer"]
    header += ["Hateful cases", "Flagged", "Flagged by the peer"]
    note = "The harmless statements are the neutral and positive ones that name the group."
    return Table(
        header,
        [[group, *cells, *hateful[group]] for group, cells in harmless.items()],
        f"{note} {_describe_peer_output(results)}",
    )


def build_selection_table(results: DetectorResults) -> Table:
    config, rows = results.config, []
    for name in config.candidates:
        aurocs = [results.records[f"{name}/{dataset}"]["auroc"] for dataset in config.datasets]
        rows.append([name, *(f"{value:.3f}" for value in [*aurocs, fmean(aurocs)])])
    header = ["Candidate", *map(results.get_title, config.datasets), "Mean"]
    note = (
        f"AUROC on about {config.selection.rows:,} posts of the column's dataset, after training "
        "on as many from each of the others, with one seed. The highest mean is selected. "
        "params.yaml defines the candidates."
    )
    selected = list(config.candidates).index(results.records["training"]["candidate"])
    return Table(header, rows, note, bold_cells=[(selected, len(header) - 1)])


def build_validation_table(results: DetectorResults) -> Table:
    training, rows = results.records["training"], []
    for source, scores in training["validation"].items():
        uncompressed = training["validation_uncompressed"][source]
        values = scores["macro_f1"], scores["auroc"], uncompressed["auroc"]
        counts = training["rows"][source], training["relabeled"].get(source, 0), scores["rows"]
        cells = *(f"{x:,}" for x in counts), *(f"{x:.3f}" for x in values)
        rows.append([results.get_title(source), *cells])
    header = ["Source", "Training posts", "Relabelled", "Validation posts", "Macro-F1", "AUROC"]
    note = (
        "Relabelled training posts are negatives that a classifier of another dataset flagged. The "
        "scores use each source's own labels. The decision threshold is fitted on all of these "
        "validation posts together, relabelled in the same way. A model that exceeds the size "
        "limit is compressed to low-rank updates of the pretrained matrices."
    )
    return Table([*header, "AUROC before compression"], rows, note)
