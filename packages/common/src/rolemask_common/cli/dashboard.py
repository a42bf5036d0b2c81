"""The W&B workspace that shows a project's runs."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError
from rolemask_common.reporting.numbers import as_key
from rolemask_common.training.program import Program
from rolemask_common.training.tracking import has_key, project_name

if TYPE_CHECKING:
    from wandb_workspaces.workspaces import Workspace

_MOST_RUNS = 100


def build_workspace(program: Program, entity: str, project: str) -> Workspace:
    import wandb_workspaces.reports.v2 as wr
    import wandb_workspaces.workspaces as ws

    layout = program.layout()
    curves = [
        wr.LinePlot(
            title=name, x="trainer/global_step", y=[as_key(name)], max_runs_to_show=_MOST_RUNS
        )
        for name in layout.curves
    ]
    by_seed = [
        wr.ScatterPlot(title=f"{name} by seed", x=wr.Config("seed"), y=wr.SummaryMetric(name))
        for name in layout.final_scores
    ]
    tables = [wr.WeavePanelSummaryTable(table_name=key) for key in ("results", "significance")]
    sections = {"Curves": curves, "Scores by seed": by_seed, "Significance": tables}
    return ws.Workspace(
        entity=entity,
        project=project,
        name=program.name,
        sections=[ws.Section(name=n, panels=p, is_open=True) for n, p in sections.items()],
        settings=ws.WorkspaceSettings(max_runs=_MOST_RUNS),
        runset_settings=ws.RunsetSettings(
            filters=[ws.Config("program") == program.name], groupby=[ws.Metric("Group")]
        ),
    )


def dashboard(options: argparse.Namespace) -> None:
    if not options.dry_run and not (options.entity and has_key()):
        raise UserError("saving a workspace needs --entity and a key (wandb login). Try --dry-run")
    project = options.project or project_name()
    workspace = build_workspace(options.program, options.entity or "", project)
    if options.dry_run:
        print(
            workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True, indent=1)
        )
        return
    if options.url:
        saved = type(workspace).from_url(options.url)
        saved.sections, saved.runset_settings = workspace.sections, workspace.runset_settings
        saved.settings = workspace.settings
        workspace = saved
    print(workspace.save().url)
