stepscope_folder(analysis
  SOURCES
    fit_name.cc memory_curves.cc text_table.cc top.cc
    diff/diff.cc diff/estimate.cc diff/json.cc diff/markdown.cc diff/run_figures.cc
    diff/span_changes.cc diff/text.cc diff/wording.cc
    explain/aligned_steps.cc explain/arguments.cc explain/bottlenecks.cc explain/causes.cc
    explain/ending.cc explain/explain.cc explain/json.cc explain/memory_growth.cc
    explain/missing_ranks.cc
    explain/patterns.cc explain/series_analysis.cc explain/step_tree.cc explain/straggler.cc
    explain/text.cc explain/time_use.cc explain/wording.cc
    html/html.cc html/page.cc
    report/csv.cc report/json.cc report/layers.cc report/report.cc report/sections.cc
    report/selection.cc report/text.cc
    steps/contents.cc steps/repeating.cc steps/shared_names.cc steps/statistics.cc steps/steps.cc
    steps/workers.cc
  SHARES
    json.h
  USES exporters importers terminal
  LINKS fmt::fmt PkgConfig::RE2 stepscope_terminal)

add_subdirectory(html)
