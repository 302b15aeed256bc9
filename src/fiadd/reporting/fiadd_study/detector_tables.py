"""The tables of complete detectors: ablations, calibration, and out-of-domain robustness."""

from statistics import fmean, mean

from fiadd.experiments.grid import Condition, get_typography_name, get_validation_name
from fiadd.reporting.fiadd_study.estimates import compare_runs, estimate_f1, format_estimate
from fiadd.reporting.fiadd_study.results import (
    Runs,
    StudyResults,
    get_encoder_title,
    get_objective_title,
)
from fiadd.reporting.tables import NOT_RUN, Table

_COMPONENT_TITLES = {"head": "Head only", "offsets": "+ offsets", "ngrams": "+ n-grams"}
_ABLATION_NOTE = (
    "Macro-F1 in points on the validation split, as the mean over seeds; no test post was read. "
    "The first three scores are on the dataset's finest task, as each component is added. Offsets "
    "and the blend weight are fitted by five-fold cross-validation on the validation split, and "
    "scored out of fold. Log loss (lower is better) has less sampling noise than F1, whose "
    "standard error for one seed is 1 to 2 points. params.yaml defines each variant."
)
_TYPOGRAPHY_NOTE = (
    "Macro-F1 in points on the test split, ± the half-width of its 95% interval. A typography cue "
    "is an uppercase letter, a comma, or sentence punctuation directly after a word. A normalized "
    "post is lowercase, with no commas and with spaces around punctuation. The detector is not "
    "retrained, so a difference of 0 shows that it ignores those cues."
)
_CALIBRATION_NOTE = (
    "On the test split, as the mean over seeds. The expected calibration error (ECE) is the "
    "difference between probability and frequency in ten bins: for the predicted class "
    "(top-label), and averaged over all classes (class-wise)."
)
_TRANSFER_NOTE = (
    "Two-way macro-F1 in points on each dataset's test split, ± the half-width of its 95% "
    "interval, excluding any text that the detector was trained or calibrated on. The datasets "
    "define hate differently."
)
_HATECHECK_NOTE = (
    "The accuracy of each detector's two-way decision on HateCheck. Functionalities that end in _h "
    "are hateful and those in _nh are not. The cases are generated from templates, so they have no "
    "intervals. HateCheck is by Röttger et al. (2021), CC BY 4.0."
)
_GROUP_NOTE = (
    "Recall is the fraction of hateful cases against a group that are flagged. The false-positive "
    "rate is the fraction of neutral and positive statements about it that are flagged."
)


def build_ablation_table(results: StudyResults) -> Table:
    """Tabulate the validation scores of each detector as its components are added."""
    record_names: dict[Condition, dict[str, None]] = {}
    for spec in results.detector_specs:  # One model serves all tasks of a dataset.
        names = record_names.setdefault(spec.condition._replace(task=""), {})
        names[get_validation_name(spec)] = None
    rows = []
    for condition, names in record_names.items():
        dataset = results.config.datasets[condition.dataset]
        row = [dataset.title, get_encoder_title(condition), get_objective_title(condition)]
        row.append(condition.variant)
        if not (runs := [results.records[name] for name in names if name in results.records]):
            rows.append(row + [NOT_RUN] * 7)
            continue
        tasks = list(dataset.tasks)
        finest, coarsest = ([run["validation"][tasks[index]] for run in runs] for index in (0, -1))
        row += [str(len(runs)), f"{runs[0]['rows']['train']:,}"]
        for name in _COMPONENT_TITLES:
            scores = [100 * each["stages"][name] for each in finest if name in each["stages"]]
            row.append(f"{mean(scores):.1f}" if scores else "")
        two_way_f1 = 100 * mean(each["macro_f1"] for each in coarsest)
        row.append(f"{two_way_f1:.1f}" if len(tasks) > 1 else "")
        rows.append([*row, f"{mean(each['log_loss'] for each in finest):.3f}"])
    header = ["Dataset", "Encoder", "Objective", "Variant", "Seeds", "Posts"]
    header += [*_COMPONENT_TITLES.values(), "Two-way", "Log loss"]
    return Table(header, rows, _ABLATION_NOTE)


def build_typography_table(results: StudyResults) -> Table | None:
    """Tabulate how much of each score is due to typography that leaks the label."""
    rows, notes = [], {}
    for condition in results.select_conditions(variant="main"):
        runs = results.get_runs(condition)
        records = {
            seed: results.records[name]
            for seed in runs
            if (name := get_typography_name(condition.dataset, condition.encoder, seed))
            in results.records
        }
        if not records:
            continue
        original = {seed: runs[seed] for seed in records}
        normalized = {seed: record[condition.task] for seed, record in records.items()}
        scores = [format_estimate(estimate_f1(each)) for each in (original, normalized)]
        difference = format_estimate(compare_runs(normalized, original), "+")
        rows.append([results.format_setup(condition), str(len(records)), *scores, difference])
        title = results.datasets[condition.dataset].title
        notes[condition.dataset] = _describe_cues(title, records)
    header = ["Setup", "Seeds", "Original", "Normalized", "Difference"]
    return Table(header, rows, " ".join([_TYPOGRAPHY_NOTE, *notes.values()])) if rows else None


def build_calibration_table(results: StudyResults) -> Table | None:
    rows = [
        [
            results.format_setup(condition),
            *(
                f"{fmean(run[key] for run in runs.values()):.3f}"
                for key in ["ece", "class_ece", "log_loss"]
            ),
        ]
        for condition, runs in _collect_section(results, "calibration").items()
    ]
    header = ["Setup", "Top-label ECE", "Class-wise ECE", "Log loss"]
    return Table(header, rows, _CALIBRATION_NOTE) if rows else None


def build_transfer_table(results: StudyResults) -> Table | None:
    transfers, datasets = _collect_section(results, "transfer"), results.config.datasets
    used = {name for runs in transfers.values() for run in runs.values() for name in run}
    used |= {condition.dataset for condition in transfers}
    names = [name for name in datasets if name in used]
    rows = []
    for condition, runs in transfers.items():
        two_way_runs = results.get_runs(condition._replace(task="two_way"))
        in_domain = {seed: run for seed, run in two_way_runs.items() if seed in runs}
        columns = [
            in_domain
            if name == condition.dataset
            else {seed: run[name] for seed, run in runs.items() if name in run}
            for name in names
        ]
        scores = [format_estimate(estimate_f1(column)) if column else "" for column in columns]
        rows.append([datasets[condition.dataset].title, str(len(runs)), *scores])
    header = ["Trained on", "Seeds", *(datasets[name].title for name in names)]
    return Table(header, rows, _TRANSFER_NOTE) if rows else None


def build_hatecheck_table(results: StudyResults) -> Table | None:
    if not (scores := _collect_section(results, "hatecheck")):
        return None
    first_run = next(iter(next(iter(scores.values())).values()))
    rows = [
        [name, f"{total:,}", *(f"{value:.0%}" for value in _get_accuracies(scores, section, name))]
        for section in ["by_label", "by_functionality"]
        for name, (_, total) in first_run[section].items()
    ]
    titles = [results.datasets[condition.dataset].title for condition in scores]
    return Table(["Label or functionality", "Cases", *titles], rows, _HATECHECK_NOTE)


def build_hatecheck_group_table(results: StudyResults) -> Table | None:
    if not (scores := _collect_section(results, "hatecheck")):
        return None
    rows = []
    for group in next(iter(next(iter(scores.values())).values()))["hate_by_group"]:
        recalls = _get_accuracies(scores, "hate_by_group", group)
        specificities = _get_accuracies(scores, "harmless_mentions_by_group", group)
        rates = [*recalls, *(1 - specificity for specificity in specificities)]
        rows.append([group, *(f"{rate:.0%}" for rate in rates)])
    columns = [
        f"{metric}, {results.datasets[condition.dataset].title}"
        for metric in ["Recall", "False-positive rate"]
        for condition in scores
    ]
    return Table(["Group", *columns], rows, _GROUP_NOTE)


def _describe_cues(dataset_title: str, records: Runs) -> str:
    fractions = next(iter(records.values()))["marked"].items()
    by_label = ", ".join(f"{fraction:.0%} of {label}" for label, fraction in fractions)
    note = f"Posts with cues in {dataset_title}: {by_label}."
    if counts := [record["hatecheck"] for record in records.values() if "hatecheck" in record]:
        accuracies = (
            f"{fmean(each[label][0] / each[label][1] for each in counts):.0%} of {label}"
            for label in counts[0]
        )
        note += f" On normalized HateCheck, it is correct on {' and '.join(accuracies)} cases."
    return note


def _collect_section(results: StudyResults, key: str) -> dict[Condition, Runs]:
    """Return `record[key]` by main condition and seed, for the records that have `key`."""
    sections = {
        condition: {
            seed: run[key] for seed, run in results.get_runs(condition).items() if key in run
        }
        for condition in results.select_conditions(variant="main")
    }
    return {condition: runs for condition, runs in sections.items() if runs}


def _get_accuracies(scores: dict[Condition, Runs], section: str, name: str) -> list[float]:
    """Return each condition's HateCheck accuracy on one kind of case, as the mean over seeds."""
    counts = ([run[section][name] for run in runs.values()] for runs in scores.values())
    return [fmean(correct / total for correct, total in by_seed) for by_seed in counts]
