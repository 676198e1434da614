"""The evaluate stage: metrics.json, DVC's plots, the report, and a table in the terminal."""

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.report.metrics_file import all_metrics, rounded
from cxr_ray.report.page import write_report
from cxr_ray.report.plots import write_plots
from cxr_ray.report.results import Results
from cxr_ray.report.terminal import print_summary
from cxr_ray.runtime.outputs import write_json


def run(params: Params) -> None:
    results = Results.load(params)
    write_plots(results)
    write_report(results)
    write_json(paths.METRICS, rounded(all_metrics(results)))
    print_summary(results)
